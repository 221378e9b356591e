find_path(PCRE2_HEADERS pcre2.h REQUIRED)
find_library(PCRE2_LIBRARY pcre2-8 REQUIRED)

add_layer(model SOURCES
  architecture.cc
  checkpoint.cc
  formats/json_file.cc
  formats/safetensors.cc
  reference.cc
  tensor_source.cc
  text/prompts.cc
  text/tokenizer.cc)
set_source_files_properties(reference.cc PROPERTIES COMPILE_OPTIONS -O3)
compile_by_folder(ridgeline_model)
target_include_directories(ridgeline_model SYSTEM PRIVATE "${PCRE2_HEADERS}")
target_link_libraries(ridgeline_model PRIVATE nlohmann_json::nlohmann_json "${PCRE2_LIBRARY}")
