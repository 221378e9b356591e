add_layer(engines/support USES common HIDES runner/sdk)
target_link_libraries(ridgeline_support PRIVATE CURL::libcurl)
add_layer(engines/kinds USES engines/support HIDES runner/sdk)
add_layer(engines/host USES engines/kinds runner/sdk)

add_executable(engine-host host/main.cc)
target_link_libraries(engine-host PRIVATE ridgeline_host)

# Where it lies once installed, so that a declared Python needs no `pip install`.
file(MAKE_DIRECTORY "${PROJECT_BINARY_DIR}/share/ridgeline")
file(CREATE_LINK "${PROJECT_SOURCE_DIR}/python" "${PROJECT_BINARY_DIR}/share/ridgeline/python" SYMBOLIC)
