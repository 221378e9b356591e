find_package(GTest CONFIG REQUIRED)
include(GoogleTest)

# Tests compile far longer than they run.
add_compile_options(-O0)
add_compile_definitions(RIDGELINE_SOURCE_DIR="${PROJECT_SOURCE_DIR}")

function(add_test_program name library)
  add_executable(${name} ${ARGN})
  compile_by_folder(${name})
  set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY "${CMAKE_CURRENT_BINARY_DIR}")
  target_link_libraries(${name} PRIVATE ${library} GTest::gmock GTest::gtest_main
    nlohmann_json::nlohmann_json)
  gtest_discover_tests(${name} DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60 PROPERTIES TIMEOUT 300)
endfunction()

add_test_program(runner_tests ridgeline_sdk
  runner/checkpoint_test.cc
  runner/cost_model_test.cc
  runner/counters_test.cc
  runner/cuda_matmul_test.cc
  runner/matmul_test.cc
  runner/protocol_test.cc
  runner/reference_test.cc
  runner/roofline_test.cc
  runner/rounds_test.cc
  runner/statistics_test.cc
  runner/tokenizer_test.cc
  runner/turn_rule_test.cc)
if(RIDGELINE_TORCH)
  add_test_program(torch_tests ridgeline_torch runner/cpu_kernels_test.cc runner/graph_test.cc
    runner/full_size_test.cc runner/gpu_operators_test.cc runner/quantized_test.cc
    support/meta_device.cc)
  add_executable(stand_in_cuda support/stand_in_cuda.cc)
  set_target_properties(stand_in_cuda PROPERTIES RUNTIME_OUTPUT_DIRECTORY "${CMAKE_CURRENT_BINARY_DIR}")
  target_link_libraries(stand_in_cuda PRIVATE ridgeline_torch)
  add_integer_kernels(torch_tests emulated -O1 -mavx512f -mavx512bw -mavx512dq -mavx512vl -mfma -mf16c
    -DRIDGELINE_VNNI -DRIDGELINE_AMX "-iquote${CMAKE_CURRENT_SOURCE_DIR}/support/emulated")
  include(runner/prefetch_tests.cmake)
  # The kernels for older CPUs. The first of these needs AVX2.
  foreach(capability avx2 default)
    add_test(NAME torch_tests.${capability} COMMAND torch_tests
      "--gtest_filter=CpuKernels*:Kv*:Integer*:*Gate/0:*Gate/6:*Queries/6")
    set_tests_properties(torch_tests.${capability} PROPERTIES
      ENVIRONMENT ATEN_CPU_CAPABILITY=${capability})
  endforeach()
endif()
if(RIDGELINE_GGML)
  add_test_program(ggml_tests ridgeline_ggml runner/vulkan_test.cc)
endif()
add_test_program(coordinator_tests ridgeline_cli
  common/output_test.cc
  common/secrets_test.cc
  coordinator/analysis_test.cc
  coordinator/experiments_test.cc
  coordinator/import_test.cc
  coordinator/keys_test.cc
  coordinator/lease_choice_test.cc
  coordinator/long_calls_test.cc
  coordinator/questions_test.cc
  coordinator/ratios_test.cc
  coordinator/recovery_test.cc
  coordinator/scheduling_test.cc
  coordinator/security_test.cc
  coordinator/service_test.cc
  coordinator/simulation_test.cc
  coordinator/sweep_file_test.cc
  storage/store_test.cc)
add_test_program(agent_tests ridgeline_agent
  agent/ceilings_test.cc
  agent/courier_test.cc
  agent/devices_test.cc
  agent/engines_test.cc
  agent/gpu_discovery_test.cc
  agent/gpu_telemetry_test.cc
  agent/last_words_test.cc
  agent/power_test.cc
  agent/telemetry_test.cc
  agent/turns_test.cc)

add_library(stand_in_nvml MODULE support/stand_in_nvml.cc)
add_dependencies(agent_tests stand_in_nvml)
target_compile_definitions(agent_tests PRIVATE
  RIDGELINE_STAND_IN_NVML="$<TARGET_FILE:stand_in_nvml>")

add_subdirectory(fuzz)

foreach(name any_model buying chaos checkpoints downloads embedded engines engine_faults exchange experiments families fleet gates gguf gpu_cards gpu_check gpu_counters
    imports layers manual mishaps operations overload plots power_limits published recovery remedies report schema secrets services serving
    stored_formats streams task_pages tiny_checkpoint turns verdicts vulkan)
  add_test(NAME e2e.${name} COMMAND pytest -q "${CMAKE_CURRENT_SOURCE_DIR}/e2e/test_${name}.py")
  # If pytest skips a whole file, ctest shows that too.
  set_tests_properties(e2e.${name} PROPERTIES
    ENVIRONMENT "RIDGELINE_BIN=${CMAKE_RUNTIME_OUTPUT_DIRECTORY};PYTHONDONTWRITEBYTECODE=1"
    SKIP_REGULAR_EXPRESSION "\n[0-9]+ skipped in "
    TIMEOUT 1200)
endforeach()
# These hold known delays against the clock.
set_tests_properties(e2e.engine_faults e2e.serving e2e.streams PROPERTIES RUN_SERIAL ON)
