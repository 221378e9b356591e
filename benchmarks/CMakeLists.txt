add_executable(fleet_load fleet_load.cc)
set_target_properties(fleet_load PROPERTIES RUNTIME_OUTPUT_DIRECTORY "${CMAKE_CURRENT_BINARY_DIR}")
target_link_libraries(fleet_load PRIVATE ridgeline_coordinator)
