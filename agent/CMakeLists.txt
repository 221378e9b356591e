find_package(CURL REQUIRED GLOBAL)

add_layer(agent USES common SOURCES
  cli/device_text.cc
  cli/devices_command.cc
  cli/generate_command.cc
  cli/run_command.cc
  cli/selftest_command.cc
  cli/version_text.cc
  counters/gpu_counters.cc
  counters/profiler.cc
  devices/amdgpu.cc
  devices/cgroup.cc
  devices/cpu.cc
  devices/datasheets.cc
  devices/discovery.cc
  devices/gpu_inventory.cc
  devices/host.cc
  devices/memory_budget.cc
  devices/nvidia.cc
  devices/nvml.cc
  devices/remedies.cc
  devices/runner_checks.cc
  devices/system_files.cc
  devices/visibility.cc
  engines/declaration.cc
  engines/engine_discovery.cc
  engines/engine_model.cc
  engines/engines_file.cc
  engines/local_server.cc
  models/file_checksums.cc
  models/http.cc
  models/hub.cc
  models/model_store.cc
  power/power_limiter.cc
  power/power_settings.cc
  process/last_words.cc
  process/runner_process.cc
  runners/arithmetics.cc
  runners/ceiling_keeper.cc
  runners/ceiling_turns.cc
  runners/ending.cc
  runners/execution.cc
  runners/fitting.cc
  runners/group_run.cc
  runners/host_lock.cc
  runners/lease_executor.cc
  runners/live_case.cc
  runners/live_runner.cc
  runners/load_request.cc
  runners/memory_levels.cc
  runners/probers.cc
  runners/roof_checker.cc
  runners/turn_taking.cc
  service/agent_loop.cc
  service/courier.cc
  service/lease_keeper.cc
  service/spool.cc
  telemetry/amdgpu_sensor.cc
  telemetry/conditions.cc
  telemetry/device_telemetry.cc
  telemetry/gpu_watch.cc
  telemetry/host_reading.cc
  telemetry/nvml_sensor.cc
  telemetry/rapl.cc
  telemetry/sum_sensor.cc
  telemetry/telemetry.cc)
compile_by_folder(ridgeline_agent cli counters devices engines models power process runners service
  telemetry)
target_compile_options(ridgeline_agent PRIVATE -O1) # It spends its time waiting for runners.
target_link_libraries(ridgeline_agent PRIVATE CURL::libcurl OpenSSL::Crypto ${CMAKE_DL_LIBS})

add_executable(agent cli/main.cc)
target_compile_options(agent PRIVATE -O1)
target_link_libraries(agent PRIVATE ridgeline_agent CLI11::CLI11)
