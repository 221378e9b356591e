cmake_minimum_required(VERSION 3.25)
project(ridgeline VERSION 0.3.0 LANGUAGES CXX)

include(cmake/Settings.cmake)
option(BUILD_TESTING "Build the tests" ON)

# First, with model/ and measure/, so that libtorch's search for Protobuf stays inside that folder.
add_subdirectory(runner)

find_package(absl CONFIG REQUIRED)
find_package(Protobuf CONFIG REQUIRED)
find_package(gRPC CONFIG REQUIRED)
find_package(OpenSSL REQUIRED)
find_package(CLI11 CONFIG REQUIRED)
find_package(nlohmann_json CONFIG REQUIRED)

add_subdirectory(proto)
add_subdirectory(common)
add_subdirectory(storage)
add_subdirectory(coordinator)
add_subdirectory(platform/machine)
add_subdirectory(engines)
add_subdirectory(agent)

set(runners "")
foreach(runner probe runner-torch runner-ggml engine-host)
  if(TARGET ${runner})
    list(APPEND runners ${runner})
  endif()
endforeach()
add_custom_target(programs)
add_dependencies(programs coordinator agent ${runners})
include(cmake/Install.cmake)

if(BUILD_TESTING)
  enable_testing()
  add_subdirectory(tests)
  add_subdirectory(benchmarks)
endif()
