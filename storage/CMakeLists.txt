find_package(PkgConfig REQUIRED)
pkg_check_modules(SQLITE REQUIRED IMPORTED_TARGET GLOBAL sqlite3>=3.51.3)

add_layer(storage USES common)
target_link_libraries(ridgeline_storage
  PUBLIC ridgeline_proto absl::statusor absl::strings
  PRIVATE PkgConfig::SQLITE)
