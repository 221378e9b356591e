# Compiler settings, shared by the whole project and by runner/ when it is built alone.
include_guard(GLOBAL)
include("${CMAKE_CURRENT_LIST_DIR}/Layers.cmake")

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_CXX_FLAGS_RELEASE "-O2 -DNDEBUG")
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY "${CMAKE_BINARY_DIR}/bin")

# Option structs are filled with designated initializers that leave out the defaults.
add_compile_options(-Wall -Wextra -Wpedantic -Wno-missing-field-initializers)
add_link_options(LINKER:--as-needed)
include_directories("${CMAKE_CURRENT_LIST_DIR}/..")

# Most of a file's build and lint time goes to headers that its neighbours include too. A name that
# is private to a file must therefore be unique in its folder.
option(RIDGELINE_UNITY "Compile the files of a folder as one" ON)
# compile_by_folder(TARGET [FOLDER…]): the folders that are named make up one unit together.
function(compile_by_folder target)
  set_target_properties(${target} PROPERTIES UNITY_BUILD ${RIDGELINE_UNITY} UNITY_BUILD_MODE GROUP)
  get_target_property(sources ${target} SOURCES)
  list(FILTER sources EXCLUDE REGEX "^[/$]") # Generated files and objects.
  foreach(source IN LISTS sources)
    cmake_path(GET source PARENT_PATH folder)
    if(folder AND folder IN_LIST ARGN)
      list(GET ARGN 0 folder)
    endif()
    set_source_files_properties(${source} PROPERTIES UNITY_GROUP "in_${folder}")
  endforeach()
endfunction()

# embed_text(TARGET FILE): its sources can include STEM.inc, which is the file as a string literal.
function(embed_text target file)
  cmake_path(GET file STEM stem)
  file(READ ${file} text)
  file(CONFIGURE OUTPUT ${stem}.inc CONTENT "R\"text(@text@)text\"" @ONLY)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${file})
  target_include_directories(${target} PRIVATE "${CMAKE_CURRENT_BINARY_DIR}")
endfunction()
