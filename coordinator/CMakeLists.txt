find_package(prometheus-cpp CONFIG REQUIRED)

add_layer(coordinator/sweep USES common SOURCES
  sweep/forecast.cc
  sweep/grid.cc
  sweep/models.cc
  sweep/sweep_file.cc
  sweep/warnings.cc)
compile_by_folder(ridgeline_sweep)

add_layer(coordinator/analysis USES common storage SOURCES
  analysis/aggregates.cc
  analysis/budget.cc
  analysis/changes.cc
  analysis/comparison.cc
  analysis/differences.cc
  analysis/evidence.cc
  analysis/explanation.cc
  analysis/explanation_text.cc
  analysis/failures.cc
  analysis/groups.cc
  analysis/hardware.cc
  analysis/history.cc
  analysis/objections.cc
  analysis/observations.cc
  analysis/pins.cc
  analysis/prediction.cc
  analysis/predictor.cc
  analysis/prices.cc
  analysis/ratios.cc
  analysis/result_cells.cc
  analysis/result_check.cc
  analysis/result_source.cc
  analysis/row_flags.cc
  analysis/row_text.cc
  analysis/same_case.cc
  analysis/scaling.cc
  analysis/serving.cc
  analysis/setbacks.cc
  analysis/sweep_time.cc
  analysis/table.cc
  analysis/typical_ceilings.cc)
compile_by_folder(ridgeline_analysis)
target_link_libraries(ridgeline_analysis PUBLIC absl::flat_hash_map)

add_layer(coordinator/experiments USES coordinator/analysis SOURCES
  experiments/experiments.cc
  experiments/finders.cc
  experiments/hardware.cc
  experiments/remedies.cc
  experiments/setups.cc
  experiments/sizes.cc)
compile_by_folder(ridgeline_experiments)

add_layer(coordinator/import USES coordinator/analysis SOURCES
  import/batched_bench.cc
  import/bench_serving.cc
  import/export_file.cc
  import/foreign_file.cc
  import/guidellm.cc
  import/identity.cc
  import/json_objects.cc
  import/llama_bench.cc
  import/llama_benchy.cc
  import/llama_test.cc
  import/load_test.cc
  import/optimum_benchmark.cc
  import/price_table.cc
  import/results_table.cc
  import/study.cc
  import/text_table.cc)
compile_by_folder(ridgeline_import)
target_link_libraries(ridgeline_import PRIVATE nlohmann_json::nlohmann_json)

add_layer(coordinator/report USES coordinator/experiments SOURCES
  report/page.cc
  report/report_data.cc
  report/report_text.cc)
include(report/Assets.cmake)
target_sources(ridgeline_report PRIVATE "${CMAKE_CURRENT_BINARY_DIR}/assets.cc")
compile_by_folder(ridgeline_report)
target_link_libraries(ridgeline_report PRIVATE nlohmann_json::nlohmann_json)

add_layer(coordinator/plot USES coordinator/analysis SOURCES plot/figure.cc)
configure_file(plot/draw.py "${PROJECT_BINARY_DIR}/share/ridgeline/draw.py" COPYONLY)

add_layer(coordinator/scheduling USES coordinator/analysis coordinator/sweep SOURCES
  scheduling/coordinator.cc
  scheduling/device_selection.cc
  scheduling/fleet.cc
  scheduling/jobs.cc
  scheduling/lease_choice.cc
  scheduling/lease_scheduler.cc
  scheduling/overview.cc
  scheduling/sweep_scheduler.cc)
compile_by_folder(ridgeline_scheduling)

add_layer(coordinator/security USES common storage SOURCES
  security/authenticator.cc
  security/certificates.cc
  security/x509.cc)
compile_by_folder(ridgeline_security)
target_link_libraries(ridgeline_security PRIVATE OpenSSL::SSL)

add_layer(coordinator/service USES coordinator/scheduling coordinator/security SOURCES
  service/agent_service.cc
  service/client_service.cc
  service/commit_queue.cc
  service/guard.cc
  service/http_server.cc
  service/long_calls.cc
  service/loopback_listener.cc
  service/metrics.cc
  service/server.cc
  service/sql_process.cc
  service/streams.cc
  service/sweep_watchers.cc)
set_source_files_properties(service/http_server.cc PROPERTIES COMPILE_OPTIONS -O1)
target_include_directories(ridgeline_service SYSTEM PRIVATE "${BOOST_HEADERS}")
compile_by_folder(ridgeline_service)
target_link_libraries(ridgeline_service
  PRIVATE gRPC::grpc++_reflection OpenSSL::SSL prometheus-cpp::core)

add_layer(coordinator/cli USES coordinator/import coordinator/plot coordinator/report
  coordinator/service SOURCES
  cli/agents_command.cc
  cli/backup_command.cc
  cli/compare_command.cc
  cli/comparison_output.cc
  cli/connection.cc
  cli/dashboard.cc
  cli/dry_run.cc
  cli/exchange_commands.cc
  cli/explain_command.cc
  cli/explanation_output.cc
  cli/filters.cc
  cli/gate_outcome.cc
  cli/history_command.cc
  cli/local_agent.cc
  cli/main_columns.cc
  cli/output_file.cc
  cli/plot_command.cc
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
  cli/version_text.cc)
compile_by_folder(ridgeline_cli)
target_link_libraries(ridgeline_cli PRIVATE nlohmann_json::nlohmann_json)

add_executable(coordinator cli/fleet_flags.cc cli/main.cc cli/result_flags.cc)
compile_by_folder(coordinator)
target_compile_options(coordinator PRIVATE -O1)
target_link_libraries(coordinator PRIVATE ridgeline_cli CLI11::CLI11)

# With glibc's allocator, a fifth of a busy coordinator's time goes to it. Sanitizers bring their own.
add_library(ridgeline_allocator INTERFACE)
if(NOT CMAKE_BUILD_TYPE STREQUAL "Sanitized")
  find_library(MIMALLOC mimalloc REQUIRED)
  add_library(ridgeline_new_delete OBJECT allocator.cc)
  target_link_libraries(ridgeline_allocator INTERFACE
    ridgeline_new_delete $<TARGET_OBJECTS:ridgeline_new_delete> "${MIMALLOC}")
endif()
target_link_libraries(coordinator PRIVATE ridgeline_allocator)
