add_library(ridgeline_common STATIC
  address.cc
  channel.cc
  checksum.cc
  clock.cc
  completion.cc
  conversions.cc
  device_rows.cc
  durable_file.cc
  file_lock.cc
  interrupt.cc
  log.cc
  model_names.cc
  paths.cc
  progress_line.cc
  random_id.cc
  row_writer.cc
  service_manager.cc
  spelling.cc
  status.cc
  subprocess.cc
  text.cc
  token.cc
  version.cc)
compile_by_folder(ridgeline_common)
set_source_files_properties(version.cc PROPERTIES
  COMPILE_DEFINITIONS RIDGELINE_VERSION="${PROJECT_VERSION}")
target_link_libraries(ridgeline_common PUBLIC
  ridgeline_measure ridgeline_proto absl::statusor absl::str_format absl::strings absl::time
  PRIVATE nlohmann_json::nlohmann_json OpenSSL::Crypto)
