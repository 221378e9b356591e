find_package(yaml-cpp CONFIG REQUIRED)

add_layer(common USES measure SOURCES
  cli/completion.cc
  cli/progress_line.cc
  rpc/address.cc
  rpc/case_fields.cc
  rpc/channel.cc
  rpc/conversions.cc
  rpc/device_rows.cc
  rpc/engine_offers.cc
  rpc/model_names.cc
  rpc/protocol_version.cc
  rpc/token.cc
  statistics/means.cc
  system/checksum.cc
  system/clock.cc
  system/disk_room.cc
  system/durable_file.cc
  system/file_lock.cc
  system/hub_settings.cc
  system/interrupt.cc
  system/local_sockets.cc
  system/log.cc
  system/paths.cc
  system/process_tree.cc
  system/random_id.cc
  system/service_manager.cc
  system/status.cc
  system/subprocess.cc
  system/version.cc
  text/cells.cc
  text/decoding.cc
  text/key_values.cc
  text/row_writer.cc
  text/secrets.cc
  text/small_file.cc
  text/spelling.cc
  text/text.cc
  yaml/values.cc
  yaml/yaml_tree.cc)
compile_by_folder(ridgeline_common cli rpc statistics system text yaml)
find_path(BOOST_HEADERS boost/version.hpp REQUIRED)
target_include_directories(ridgeline_common SYSTEM PRIVATE "${BOOST_HEADERS}")
set_source_files_properties(system/version.cc PROPERTIES
  COMPILE_DEFINITIONS RIDGELINE_VERSION="${PROJECT_VERSION}")
target_link_libraries(ridgeline_common PUBLIC
  ridgeline_proto absl::statusor absl::str_format absl::strings absl::time
  PRIVATE nlohmann_json::nlohmann_json OpenSSL::Crypto yaml-cpp::yaml-cpp)
