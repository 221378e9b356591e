find_package(yaml-cpp CONFIG REQUIRED)

add_library(ridgeline_coordinator STATIC
  analysis/comparison.cc
  analysis/differences.cc
  analysis/explanation.cc
  analysis/explanation_text.cc
  analysis/result_cells.cc
  analysis/row_text.cc
  analysis/typical_ceilings.cc
  cli/agents_command.cc
  cli/compare_command.cc
  cli/comparison_output.cc
  cli/connection.cc
  cli/explain_command.cc
  cli/filters.cc
  cli/local_agent.cc
  cli/query_command.cc
  cli/result_table.cc
  cli/serve_command.cc
  cli/status_command.cc
  cli/status_table.cc
  cli/submit_command.cc
  cli/trace_command.cc
  scheduling/device_selection.cc
  scheduling/fleet.cc
  scheduling/jobs.cc
  scheduling/lease_scheduler.cc
  scheduling/sweep_scheduler.cc
  service/agent_service.cc
  service/client_service.cc
  service/server.cc
  sweep/models.cc
  sweep/sweep_file.cc
  sweep/text_file.cc
  sweep/values.cc
  sweep/yaml_tree.cc)
target_link_libraries(ridgeline_coordinator
  PUBLIC ridgeline_common ridgeline_storage
  PRIVATE yaml-cpp::yaml-cpp nlohmann_json::nlohmann_json)

add_executable(coordinator cli/main.cc)
target_compile_options(coordinator PRIVATE -O1)
target_link_libraries(coordinator PRIVATE ridgeline_coordinator CLI11::CLI11)
