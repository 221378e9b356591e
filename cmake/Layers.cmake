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

# add_layer(FOLDER [USES folder…] [HIDES folder…] [EXCEPT regex]): the library `ridgeline_` and the
# folder's last name, of all its .cc files but main.cc. Its users may include what it USES, and not
# what it HIDES. Folders count from the root, and each must have been added before it is used.
function(add_layer folder)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "EXCEPT" "USES;HIDES")
  cmake_path(GET folder FILENAME name)
  cmake_path(GET CMAKE_CURRENT_FUNCTION_LIST_DIR PARENT_PATH root)
  set(target ridgeline_${name})
  file(GLOB_RECURSE files "${root}/${folder}/*.cc" "${root}/${folder}/*.h")
  file(GLOB_RECURSE sources RELATIVE "${CMAKE_CURRENT_SOURCE_DIR}" "${root}/${folder}/*.cc")
  list(FILTER sources EXCLUDE REGEX "(^|/)(main|${arg_EXCEPT})\\.cc$")
  add_library(${target} STATIC ${sources})
  compile_by_folder(${target})
  # A new file changes its folder's time. CONFIGURE_DEPENDS would leave Ninja work at every start.
  list(TRANSFORM files REPLACE "/[^/]*$" "" OUTPUT_VARIABLE folders)
  list(REMOVE_DUPLICATES folders)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${folders})

  set(allowed ${folder})
  foreach(kind USES HIDES)
    foreach(used IN LISTS arg_${kind})
      cmake_path(GET used FILENAME used_name)
      target_link_libraries(${target} PUBLIC ridgeline_${used_name})
      get_target_property(inherited ridgeline_${used_name} RIDGELINE_FOLDERS)
      list(APPEND allowed ${inherited})
    endforeach()
    list(REMOVE_DUPLICATES allowed)
    if(kind STREQUAL "USES")
      set_target_properties(${target} PROPERTIES RIDGELINE_FOLDERS "${allowed}")
    endif()
  endforeach()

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
