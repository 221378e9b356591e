add_layer(measure USES model SOURCES
  ceilings.cc
  device_names.cc
  formats.cc
  keys.cc
  matmul.cc
  memory_needed.cc
  profile.cc
  protocol.cc
  roofline.cc
  statistics.cc
  stopping_rule.cc
  turn_rule.cc
  work.cc
  work_cost.cc)
compile_by_folder(ridgeline_measure)
target_link_libraries(ridgeline_measure PRIVATE nlohmann_json::nlohmann_json)
