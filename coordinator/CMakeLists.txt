find_package(prometheus-cpp CONFIG REQUIRED)
find_package(yaml-cpp CONFIG REQUIRED)
find_path(BOOST_HEADERS boost/beast/http.hpp REQUIRED)

add_library(ridgeline_sweep STATIC
  sweep/models.cc
  sweep/sweep_file.cc
  sweep/sweep_text.cc
  sweep/values.cc
  sweep/yaml_tree.cc
  text/decoding.cc)
compile_by_folder(ridgeline_sweep)
target_link_libraries(ridgeline_sweep PUBLIC ridgeline_common PRIVATE yaml-cpp::yaml-cpp)

include(report/Assets.cmake)

add_library(ridgeline_coordinator STATIC
  analysis/aggregates.cc
  analysis/budget.cc
  analysis/comparison.cc
  analysis/differences.cc
  analysis/explanation.cc
  analysis/explanation_text.cc
  analysis/groups.cc
  analysis/observations.cc
  analysis/prediction.cc
  analysis/result_cells.cc
  analysis/result_check.cc
  analysis/result_source.cc
  analysis/row_text.cc
  analysis/scaling.cc
  analysis/table.cc
  analysis/typical_ceilings.cc
  experiments/experiments.cc
  experiments/finders.cc
  experiments/hardware.cc
  experiments/setups.cc
  experiments/sizes.cc
  cli/agents_command.cc
  cli/backup_command.cc
  cli/compare_command.cc
  cli/comparison_output.cc
  cli/connection.cc
  cli/dashboard.cc
  cli/exchange_commands.cc
  cli/explain_command.cc
  cli/explanation_output.cc
  cli/filters.cc
  cli/local_agent.cc
  cli/output_file.cc
  cli/predict_command.cc
  cli/query_command.cc
  cli/report_command.cc
  cli/result_table.cc
  cli/serve_command.cc
  cli/status_command.cc
  cli/status_table.cc
  cli/submit_command.cc
  cli/token_command.cc
  cli/trace_command.cc
  cli/version_text.cc
  import/export_file.cc
  import/foreign_file.cc
  import/identity.cc
  import/llama_bench.cc
  import/llama_test.cc
  import/optimum_benchmark.cc
  import/study.cc
  import/text_table.cc
  report/page.cc
  report/report_data.cc
  report/report_text.cc
  scheduling/coordinator.cc
  scheduling/device_selection.cc
  scheduling/fleet.cc
  scheduling/jobs.cc
  scheduling/lease_scheduler.cc
  scheduling/overview.cc
  scheduling/sweep_scheduler.cc
  security/certificates.cc
  security/authenticator.cc
  security/x509.cc
  service/agent_service.cc
  service/client_service.cc
  service/commit_queue.cc
  service/guard.cc
  service/http_server.cc
  service/long_calls.cc
  service/metrics.cc
  service/server.cc
  service/sql_process.cc
  service/streams.cc
  service/sweep_watchers.cc
  "${CMAKE_CURRENT_BINARY_DIR}/assets.cc")
compile_by_folder(ridgeline_coordinator)
set_source_files_properties(service/http_server.cc PROPERTIES
  COMPILE_OPTIONS -O1)
target_include_directories(ridgeline_coordinator SYSTEM PRIVATE "${BOOST_HEADERS}")
target_link_libraries(ridgeline_coordinator
  PUBLIC ridgeline_common ridgeline_storage ridgeline_sweep absl::flat_hash_map
  PRIVATE gRPC::grpc++_reflection nlohmann_json::nlohmann_json OpenSSL::SSL prometheus-cpp::core)

add_executable(coordinator cli/fleet_flags.cc cli/main.cc cli/result_flags.cc)
compile_by_folder(coordinator)
target_compile_options(coordinator PRIVATE -O1)
target_link_libraries(coordinator PRIVATE ridgeline_coordinator CLI11::CLI11)

# With glibc's allocator, a fifth of a busy coordinator's time goes to it. Sanitizers bring their own.
add_library(ridgeline_allocator INTERFACE)
if(NOT CMAKE_BUILD_TYPE STREQUAL "Sanitized")
  find_library(MIMALLOC mimalloc REQUIRED)
  add_library(ridgeline_new_delete OBJECT allocator.cc)
  target_link_libraries(ridgeline_allocator INTERFACE
    ridgeline_new_delete $<TARGET_OBJECTS:ridgeline_new_delete> "${MIMALLOC}")
endif()
target_link_libraries(coordinator PRIVATE ridgeline_allocator)
