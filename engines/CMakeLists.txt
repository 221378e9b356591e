add_layer(engines USES agent runner/sdk SOURCES
  checkpoint_writer.cc
  completions.cc
  gguf_cache.cc
  gguf_writer.cc
  group_meter.cc
  guard.cc
  guest_prompts.cc
  guest_runs.cc
  guest_weights.cc
  guest_workload.cc
  host.cc
  http_client.cc
  llama_log.cc
  llama_server.cc
  load_generator.cc
  openai_server.cc
  piped_runner.cc
  server_facts.cc
  server_process.cc
  stream_tally.cc
  top_tokens.cc)
compile_by_folder(ridgeline_engines)
target_link_libraries(ridgeline_engines PRIVATE CURL::libcurl nlohmann_json::nlohmann_json)

add_executable(engine-host main.cc)
target_link_libraries(engine-host PRIVATE ridgeline_engines)

# Where it lies once installed, so that a declared Python needs no `pip install`.
file(MAKE_DIRECTORY "${PROJECT_BINARY_DIR}/share/ridgeline")
file(CREATE_LINK "${PROJECT_SOURCE_DIR}/python" "${PROJECT_BINARY_DIR}/share/ridgeline/python" SYMBOLIC)
