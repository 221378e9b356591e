add_layer(measure USES model)
target_link_libraries(ridgeline_measure PRIVATE nlohmann_json::nlohmann_json)
