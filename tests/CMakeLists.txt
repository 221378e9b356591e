find_package(GTest CONFIG REQUIRED)
include(GoogleTest)

# Tests compile far longer than they run.
add_compile_options(-O0)
add_compile_definitions(RIDGELINE_SOURCE_DIR="${PROJECT_SOURCE_DIR}")

# Its arguments are patterns of files.
function(add_test_program name library)
  file(GLOB sources RELATIVE "${CMAKE_CURRENT_SOURCE_DIR}" ${ARGN})
  add_executable(${name} ${sources})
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
  runner/prepared_cases_test.cc
  runner/statistics_test.cc
  runner/tokenizer_test.cc
  runner/turn_rule_test.cc)
if(RIDGELINE_TORCH)
  add_test_program(torch_tests ridgeline_torch runner/cpu_kernels_test.cc runner/graph_test.cc
    runner/full_size_test.cc runner/gpu_operators_test.cc runner/quantized_test.cc runner/team_test.cc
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
add_test_program(coordinator_tests ridgeline_tasks common/*.cc coordinator/*.cc storage/*.cc)
add_test_program(agent_tests ridgeline_agent agent/*.cc engines/*.cc)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS agent common coordinator e2e engines storage)

add_library(stand_in_nvml MODULE support/stand_in_nvml.cc)
add_dependencies(agent_tests stand_in_nvml)
target_compile_definitions(agent_tests PRIVATE
  RIDGELINE_STAND_IN_NVML="$<TARGET_FILE:stand_in_nvml>")

add_subdirectory(fuzz)

file(GLOB files e2e/test_*.py)
foreach(file IN LISTS files)
  string(REGEX REPLACE ".*/test_(.*)\\.py$" "\\1" name "${file}")
  add_test(NAME e2e.${name} COMMAND pytest -q "${file}")
  # If pytest skips a whole file, ctest shows that too.
  set_tests_properties(e2e.${name} PROPERTIES
    ENVIRONMENT "RIDGELINE_BIN=${CMAKE_RUNTIME_OUTPUT_DIRECTORY};PYTHONDONTWRITEBYTECODE=1"
    SKIP_REGULAR_EXPRESSION "\n[0-9]+ skipped in "
    TIMEOUT 1200)
endforeach()
# These hold known delays against the clock.
set_tests_properties(e2e.engine_faults e2e.serving e2e.streams PROPERTIES RUN_SERIAL ON)
