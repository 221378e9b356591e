find_package(CURL REQUIRED GLOBAL)
find_package(yaml-cpp CONFIG REQUIRED)

add_layer(common USES measure platform/process)
compile_by_folder(ridgeline_common cli devices hub process rpc statistics system text yaml)
find_path(BOOST_HEADERS boost/version.hpp REQUIRED)
target_include_directories(ridgeline_common SYSTEM PRIVATE "${BOOST_HEADERS}")
set_source_files_properties(system/version.cc PROPERTIES
  COMPILE_DEFINITIONS RIDGELINE_VERSION="${PROJECT_VERSION}")
target_link_libraries(ridgeline_common PUBLIC
  ridgeline_proto absl::statusor absl::str_format absl::strings absl::time
  PRIVATE CURL::libcurl nlohmann_json::nlohmann_json OpenSSL::Crypto yaml-cpp::yaml-cpp)
embed_text(ridgeline_common devices/datasheets.csv)
