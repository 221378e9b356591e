find_package(prometheus-cpp CONFIG REQUIRED)

add_layer(coordinator/sweep USES common)
add_layer(coordinator/analysis USES common storage)
target_link_libraries(ridgeline_analysis PUBLIC absl::flat_hash_map)
embed_text(ridgeline_analysis analysis/published_runs.csv)

add_layer(coordinator/experiments USES coordinator/analysis)
add_layer(coordinator/import USES coordinator/analysis)
add_layer(coordinator/health USES common storage)
add_layer(coordinator/tuning USES coordinator/analysis)
add_layer(coordinator/present USES coordinator/experiments coordinator/health)
add_layer(coordinator/report USES coordinator/present)
include(report/Assets.cmake)
target_sources(ridgeline_report PRIVATE "${CMAKE_CURRENT_BINARY_DIR}/assets.cc")

add_layer(coordinator/plot USES coordinator/present)
configure_file(plot/draw.py "${PROJECT_BINARY_DIR}/share/ridgeline/draw.py" COPYONLY)

add_layer(coordinator/scheduling USES coordinator/analysis coordinator/health coordinator/sweep)

add_layer(coordinator/security USES common storage)
target_link_libraries(ridgeline_security PRIVATE OpenSSL::SSL)

add_layer(coordinator/service USES coordinator/scheduling coordinator/security)
set_source_files_properties(service/http_server.cc PROPERTIES COMPILE_OPTIONS -O1)
target_include_directories(ridgeline_service SYSTEM PRIVATE "${BOOST_HEADERS}")
target_link_libraries(ridgeline_service
  PRIVATE gRPC::grpc++_reflection OpenSSL::SSL prometheus-cpp::core)

add_layer(coordinator/commands USES coordinator/import coordinator/plot coordinator/report
  coordinator/service)
add_layer(coordinator/tasks USES coordinator/commands coordinator/tuning)

add_layer(coordinator/cli USES coordinator/tasks)
add_executable(coordinator cli/main.cc)
target_compile_options(ridgeline_cli PUBLIC -O1)
target_link_libraries(ridgeline_cli PUBLIC CLI11::CLI11)
target_link_libraries(coordinator PRIVATE ridgeline_cli)

# With glibc's allocator, a fifth of a busy coordinator's time goes to it. Sanitizers bring their own.
add_library(ridgeline_allocator INTERFACE)
if(NOT CMAKE_BUILD_TYPE STREQUAL "Sanitized")
  find_library(MIMALLOC mimalloc REQUIRED)
  add_library(ridgeline_new_delete OBJECT allocator.cc)
  target_link_libraries(ridgeline_allocator INTERFACE
    ridgeline_new_delete $<TARGET_OBJECTS:ridgeline_new_delete> "${MIMALLOC}")
endif()
target_link_libraries(coordinator PRIVATE ridgeline_allocator)
