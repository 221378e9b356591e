find_package(CURL REQUIRED GLOBAL)
find_package(OpenSSL REQUIRED GLOBAL)

add_library(ridgeline_agent STATIC
  cli/devices_command.cc
  cli/generate_command.cc
  cli/run_command.cc
  devices/cgroup.cc
  devices/cpu.cc
  devices/discovery.cc
  devices/host.cc
  devices/system_files.cc
  models/checksum.cc
  models/http.cc
  models/hub.cc
  models/hub_settings.cc
  models/model_store.cc
  runners/ceiling_keeper.cc
  runners/host_lock.cc
  runners/lease_executor.cc
  runners/roof_checker.cc
  runners/runner_process.cc
  runners/supervisor.cc
  service/agent_loop.cc
  service/lease_keeper.cc
  telemetry/conditions.cc
  telemetry/host_reading.cc
  telemetry/rapl.cc
  telemetry/telemetry.cc)
target_link_libraries(ridgeline_agent
  PUBLIC ridgeline_common
  PRIVATE CURL::libcurl OpenSSL::Crypto)

add_executable(agent cli/main.cc)
target_compile_options(agent PRIVATE -O1)
target_link_libraries(agent PRIVATE ridgeline_agent CLI11::CLI11)
