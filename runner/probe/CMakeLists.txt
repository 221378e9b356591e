add_layer(runner/probe USES runner/cpu)
add_executable(probe main.cc)
target_link_libraries(probe PRIVATE ridgeline_probe)
