cmake_minimum_required(VERSION 3.25)
project(ridgeline_runners LANGUAGES CXX)
include(../cmake/Settings.cmake)

find_package(nlohmann_json CONFIG REQUIRED)
find_path(PCRE2_HEADERS pcre2.h REQUIRED)
find_library(PCRE2_LIBRARY pcre2-8 REQUIRED)

add_library(ridgeline_gpt2 STATIC
  gpt2/case.cc
  gpt2/checkpoint.cc
  gpt2/cost_model.cc
  gpt2/json_file.cc
  gpt2/prompts.cc
  gpt2/reference.cc
  gpt2/safetensors.cc
  gpt2/shape.cc
  gpt2/tokenizer.cc
  gpt2/weights.cc)
set_source_files_properties(gpt2/reference.cc PROPERTIES COMPILE_OPTIONS -O3)
compile_by_folder(ridgeline_gpt2)
target_include_directories(ridgeline_gpt2 SYSTEM PRIVATE "${PCRE2_HEADERS}")
target_link_libraries(ridgeline_gpt2 PRIVATE nlohmann_json::nlohmann_json "${PCRE2_LIBRARY}")

add_library(ridgeline_measure STATIC
  measure/calibration.cc
  measure/ceilings.cc
  measure/counters.cc
  measure/device_names.cc
  measure/engine.cc
  measure/gate.cc
  measure/gpt2_workload.cc
  measure/late_gate.cc
  measure/matmul.cc
  measure/matmul_workload.cc
  measure/phases.cc
  measure/process_meter.cc
  measure/profile.cc
  measure/protocol.cc
  measure/roofline.cc
  measure/rounds.cc
  measure/runner.cc
  measure/statistics.cc
  measure/stopping_rule.cc)
compile_by_folder(ridgeline_measure)
target_link_libraries(ridgeline_measure PUBLIC ridgeline_gpt2 PRIVATE nlohmann_json::nlohmann_json)

# Built alone, runner/ needs only the libtorch that it is pointed to.
string(COMPARE NOTEQUAL "${PROJECT_NAME}" "${CMAKE_PROJECT_NAME}" in_whole_project)
option(RIDGELINE_TORCH "Build runner-torch" ON)
option(RIDGELINE_ONEDNN "Give runner-torch its oneDNN kernels for the CPU" ${in_whole_project})
option(RIDGELINE_GPU "Have runner-torch serve the GPU, if its libtorch has one" ON)
option(RIDGELINE_GGML "Build runner-ggml" ${in_whole_project})
if(RIDGELINE_TORCH)
  add_subdirectory(torch)
endif()
if(RIDGELINE_GGML)
  add_subdirectory(ggml)
endif()
