# ggml's CPU back end is not linked, so no operator can fall back to it.
find_library(GGML_VULKAN ggml-vulkan REQUIRED)
find_package(Vulkan REQUIRED)
find_program(GLSLC glslc REQUIRED)

foreach(kernel naive tiled)
  string(TOUPPER ${kernel} definition)
  add_custom_command(OUTPUT matmul_${kernel}.inc
    COMMAND "${GLSLC}" -Werror -mfmt=num -D${definition} -o matmul_${kernel}.inc
            "${CMAKE_CURRENT_SOURCE_DIR}/matmul.comp"
    DEPENDS matmul.comp VERBATIM)
endforeach()
add_custom_target(ridgeline_shaders DEPENDS matmul_naive.inc matmul_tiled.inc)

add_layer(runner/ggml USES runner/sdk)
add_dependencies(ridgeline_ggml ridgeline_shaders)
target_include_directories(ridgeline_ggml PRIVATE "${CMAKE_CURRENT_BINARY_DIR}")
compile_by_folder(ridgeline_ggml)
target_link_libraries(ridgeline_ggml
  PRIVATE "${GGML_VULKAN}" Vulkan::Vulkan ${CMAKE_DL_LIBS})

add_executable(runner-ggml main.cc)
target_link_libraries(runner-ggml PRIVATE ridgeline_ggml)
