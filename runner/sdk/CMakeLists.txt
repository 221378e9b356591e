add_layer(runner/sdk USES measure platform/process)

# Without ggml, a runner takes GGUF's precisions only from files that hold them.
find_path(GGML_HEADERS ggml.h)
find_library(GGML_BASE ggml-base)
if(RIDGELINE_GGML OR RIDGELINE_ONEDNN OR (GGML_HEADERS AND GGML_BASE))
  target_compile_definitions(ridgeline_sdk PRIVATE RIDGELINE_QUANTIZER)
  target_include_directories(ridgeline_sdk SYSTEM PUBLIC "${GGML_HEADERS}")
  target_link_libraries(ridgeline_sdk PUBLIC "${GGML_BASE}")
endif()
