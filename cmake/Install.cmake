# What `cmake --install` copies. Each program is a component, and `shared` is what all of them need.

# The commit is looked up again when git's log or any of the code has changed.
file(GLOB git_log "${PROJECT_SOURCE_DIR}/.git/logs/HEAD")
get_target_property(coordinator_layers ridgeline_cli RIDGELINE_FOLDERS)
list(TRANSFORM coordinator_layers REPLACE "^(.*/)?([a-z]+)$" "ridgeline_\\2")
list(SUBLIST runners 0 1 first_runner) # The others are built only where they are needed.
add_custom_command(OUTPUT commit.cc
  COMMAND "${CMAKE_COMMAND}" "-DSOURCE=${PROJECT_SOURCE_DIR}" -DOUTPUT=commit.cc
          -P "${CMAKE_CURRENT_LIST_DIR}/Commit.cmake"
  DEPENDS ${git_log} ridgeline_agent ${coordinator_layers} ${first_runner}
  VERBATIM)
add_library(ridgeline_commit STATIC commit.cc)

foreach(program coordinator agent ${runners})
  set_target_properties(${program} PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
  install(TARGETS ${program} DESTINATION bin COMPONENT ${program})
endforeach()

foreach(program coordinator agent)
  target_link_libraries(${program} PRIVATE ridgeline_commit)
  set(script "${PROJECT_BINARY_DIR}/${program}.bash")
  install(CODE "execute_process(COMMAND [[$<TARGET_FILE:${program}>]] completion bash
                  OUTPUT_FILE [[${script}]] COMMAND_ERROR_IS_FATAL ANY)" COMPONENT ${program})
  install(FILES "${script}" RENAME ${program} DESTINATION share/bash-completion/completions
    COMPONENT ${program})
endforeach()

install(PROGRAMS deploy/systemd/ridgeline-service DESTINATION bin COMPONENT shared)
install(DIRECTORY deploy/kubernetes deploy/slurm deploy/systemd examples
  DESTINATION share/ridgeline COMPONENT shared PATTERN ridgeline-service EXCLUDE)
install(DIRECTORY python/ridgeline_runner DESTINATION share/ridgeline/python COMPONENT shared
  PATTERN __pycache__ EXCLUDE)
install(FILES coordinator/plot/draw.py coordinator/sweep/sweep.schema.json
  DESTINATION share/ridgeline COMPONENT shared)
install(FILES LICENSE NOTICES.md README.md DESTINATION share/doc/ridgeline COMPONENT shared)
install(DIRECTORY docs DESTINATION share/doc/ridgeline COMPONENT shared)
