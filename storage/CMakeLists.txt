find_package(PkgConfig REQUIRED)
pkg_check_modules(SQLITE REQUIRED IMPORTED_TARGET GLOBAL sqlite3>=3.51.3)

add_layer(storage USES common SOURCES
  agents.cc
  ceilings.cc
  columns.cc
  crashes.cc
  export.cc
  import.cc
  import_keys.cc
  leases.cc
  migrations.cc
  queue.cc
  result_query.cc
  results.cc
  snapshots.cc
  sqlite.cc
  store.cc
  stored_secrets.cc
  sweeps.cc
  tokens.cc
  user_sql.cc)
compile_by_folder(ridgeline_storage)
target_link_libraries(ridgeline_storage
  PUBLIC ridgeline_proto absl::statusor absl::strings
  PRIVATE PkgConfig::SQLITE)
