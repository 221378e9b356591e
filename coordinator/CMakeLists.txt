find_package(prometheus-cpp CONFIG REQUIRED)

add_layer(coordinator/sweep USES common)
compile_by_folder(ridgeline_sweep)

add_layer(coordinator/analysis USES common storage)
compile_by_folder(ridgeline_analysis)
target_link_libraries(ridgeline_analysis PUBLIC absl::flat_hash_map)

add_layer(coordinator/experiments USES coordinator/analysis)
compile_by_folder(ridgeline_experiments)

add_layer(coordinator/import USES coordinator/analysis)
compile_by_folder(ridgeline_import)
target_link_libraries(ridgeline_import PRIVATE nlohmann_json::nlohmann_json)

add_layer(coordinator/present USES coordinator/experiments)
compile_by_folder(ridgeline_present)

add_layer(coordinator/report USES coordinator/present)
include(report/Assets.cmake)
target_sources(ridgeline_report PRIVATE "${CMAKE_CURRENT_BINARY_DIR}/assets.cc")
compile_by_folder(ridgeline_report)
target_link_libraries(ridgeline_report PRIVATE nlohmann_json::nlohmann_json)

add_layer(coordinator/plot USES coordinator/present)
configure_file(plot/draw.py "${PROJECT_BINARY_DIR}/share/ridgeline/draw.py" COPYONLY)

add_layer(coordinator/scheduling USES coordinator/analysis coordinator/sweep)
compile_by_folder(ridgeline_scheduling)

add_layer(coordinator/security USES common storage)
compile_by_folder(ridgeline_security)
target_link_libraries(ridgeline_security PRIVATE OpenSSL::SSL)

add_layer(coordinator/service USES coordinator/scheduling coordinator/security)
set_source_files_properties(service/http_server.cc PROPERTIES COMPILE_OPTIONS -O1)
target_include_directories(ridgeline_service SYSTEM PRIVATE "${BOOST_HEADERS}")
compile_by_folder(ridgeline_service)
target_link_libraries(ridgeline_service
  PRIVATE gRPC::grpc++_reflection OpenSSL::SSL prometheus-cpp::core)

add_layer(coordinator/commands USES coordinator/import coordinator/plot coordinator/report
  coordinator/service)
compile_by_folder(ridgeline_commands)

add_layer(coordinator/cli USES coordinator/commands)
add_executable(coordinator cli/main.cc)
compile_by_folder(ridgeline_cli)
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
