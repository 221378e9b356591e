# Each folder of code is a library, and may include only the folders of the libraries that it links.
# Included by CMake, this defines add_layer. Run as a script, it checks one folder.

if(CMAKE_SCRIPT_MODE_FILE)
  file(GLOB_RECURSE files "${ROOT}/${FOLDER}/*.cc" "${ROOT}/${FOLDER}/*.h")
  foreach(file IN LISTS files)
    file(STRINGS "${file}" lines REGEX "^#include \"")
    foreach(line IN LISTS lines)
      string(REGEX REPLACE "^#include \"([^\"]*)\".*" "\\1" header "${line}")
      # Generated headers are not in the tree.
      if(header MATCHES "^\\.\\./" OR (EXISTS "${ROOT}/${header}" AND NOT header MATCHES "^(${ALLOWED})/"))
        string(REPLACE "|" ", " folders "${ALLOWED}")
        message(FATAL_ERROR "${file} includes ${header}, but ${FOLDER} may use only ${folders}")
      endif()
    endforeach()
  endforeach()
  file(TOUCH "${STAMP}")
  return()
endif()

include_guard(GLOBAL)

# add_layer(FOLDER SOURCES file… [USES folder…]): the library `ridgeline_` and the folder's last name.
# Folders count from the root, and each must have been added before it is used.
function(add_layer folder)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "SOURCES;USES")
  cmake_path(GET folder FILENAME name)
  set(target ridgeline_${name})
  add_library(${target} STATIC ${arg_SOURCES})
  set(allowed ${folder})
  foreach(used IN LISTS arg_USES)
    cmake_path(GET used FILENAME used_name)
    target_link_libraries(${target} PUBLIC ridgeline_${used_name})
    get_target_property(inherited ridgeline_${used_name} RIDGELINE_FOLDERS)
    list(APPEND allowed ${inherited})
  endforeach()
  list(REMOVE_DUPLICATES allowed)
  set_target_properties(${target} PROPERTIES RIDGELINE_FOLDERS "${allowed}")

  cmake_path(GET CMAKE_CURRENT_FUNCTION_LIST_DIR PARENT_PATH root)
  file(GLOB_RECURSE files "${root}/${folder}/*.cc" "${root}/${folder}/*.h")
  list(JOIN allowed "|" pattern)
  set(stamp "${CMAKE_CURRENT_BINARY_DIR}/${name}.layer")
  add_custom_command(OUTPUT "${stamp}"
    COMMAND "${CMAKE_COMMAND}" "-DROOT=${root}" -DFOLDER=${folder} "-DALLOWED=(${pattern})"
            "-DSTAMP=${stamp}" -P "${CMAKE_CURRENT_FUNCTION_LIST_FILE}"
    DEPENDS ${files}
    COMMENT "Checking what ${folder} includes"
    VERBATIM)
  target_sources(${target} PRIVATE "${stamp}")
endfunction()
