# Writes assets.cc, which holds the page's files as C strings named after them.
file(GLOB plotly_folders "${CMAKE_PREFIX_PATH}/lib/python3*/site-packages/plotly/package_data")
find_file(PLOTLY_JS plotly.min.js HINTS ${plotly_folders} REQUIRED)

set(assets charts.js experiments.js figure.js history.js main.js matrix.js page.html series.js
  style.css)
list(TRANSFORM assets PREPEND "${CMAKE_CURRENT_LIST_DIR}/assets/")
list(APPEND assets "${PLOTLY_JS}")
set(source "")
foreach(asset IN LISTS assets)
  cmake_path(GET asset FILENAME name)
  string(MAKE_C_IDENTIFIER "ridgeline_${name}" symbol)
  string(APPEND source "asm(R\"(.section .rodata\n.global ${symbol}\n${symbol}:\n"
    ".incbin \"${asset}\"\n.byte 0\n.previous)\");\n")
endforeach()
file(CONFIGURE OUTPUT "${CMAKE_CURRENT_BINARY_DIR}/assets.cc" CONTENT "${source}" @ONLY)
set_source_files_properties("${CMAKE_CURRENT_BINARY_DIR}/assets.cc" PROPERTIES
  OBJECT_DEPENDS "${assets}")
