find_path(PCRE2_HEADERS pcre2.h REQUIRED)
find_library(PCRE2_LIBRARY pcre2-8 REQUIRED)
find_path(UTF8PROC_HEADERS utf8proc.h REQUIRED)
find_library(UTF8PROC_LIBRARY utf8proc REQUIRED)
find_package(Threads REQUIRED)

add_layer(model)
set_source_files_properties(reference.cc PROPERTIES COMPILE_OPTIONS -O3)
compile_by_folder(ridgeline_model families formats text)
target_include_directories(ridgeline_model SYSTEM PRIVATE "${PCRE2_HEADERS}" "${UTF8PROC_HEADERS}")
target_link_libraries(ridgeline_model
  PUBLIC nlohmann_json::nlohmann_json
  PRIVATE Threads::Threads "${PCRE2_LIBRARY}" "${UTF8PROC_LIBRARY}")
embed_text(ridgeline_model text/quality.txt)
