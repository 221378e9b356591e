add_layer(measure USES model)
compile_by_folder(ridgeline_measure)
target_link_libraries(ridgeline_measure PRIVATE nlohmann_json::nlohmann_json)
