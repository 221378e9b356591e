# ggml's CPU back end is not linked, so no operator can fall back to it.
find_path(GGML_HEADERS ggml-vulkan.h REQUIRED)
find_library(GGML_BASE ggml-base REQUIRED)
find_library(GGML_VULKAN ggml-vulkan REQUIRED)
find_package(Vulkan REQUIRED)

add_library(ridgeline_ggml STATIC
  ggml_engine.cc
  ggml_model.cc
  ggml_probes.cc
  ggml_weights.cc
  pass.cc
  program.cc
  vulkan_device.cc
  vulkan_listing.cc)
target_include_directories(ridgeline_ggml SYSTEM PUBLIC "${GGML_HEADERS}")
target_link_libraries(ridgeline_ggml
  PUBLIC ridgeline_measure "${GGML_BASE}"
  PRIVATE "${GGML_VULKAN}" Vulkan::Vulkan)

add_executable(runner-ggml main.cc)
target_link_libraries(runner-ggml PRIVATE ridgeline_ggml)
