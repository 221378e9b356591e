add_layer(agent USES engines/kinds platform/machine)
compile_by_folder(ridgeline_agent cli counters devices engines health models power runners service telemetry)
target_compile_options(ridgeline_agent PRIVATE -O1) # It spends its time waiting for runners.

add_executable(agent cli/main.cc)
target_compile_options(agent PRIVATE -O1)
target_link_libraries(agent PRIVATE ridgeline_agent CLI11::CLI11)
