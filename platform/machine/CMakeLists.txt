find_library(HWLOC hwloc REQUIRED)

add_layer(platform/machine USES common)
target_compile_options(ridgeline_machine PRIVATE -O1)
target_link_libraries(ridgeline_machine PRIVATE "${HWLOC}" ${CMAKE_DL_LIBS})
