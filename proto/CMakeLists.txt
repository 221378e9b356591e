set(out "${CMAKE_BINARY_DIR}/generated")
file(MAKE_DIRECTORY "${out}")
set(protos types records agent client)
list(TRANSFORM protos REPLACE "(.+)" "${CMAKE_CURRENT_SOURCE_DIR}/ridgeline/v1/\\1.proto"
  OUTPUT_VARIABLE inputs)
list(TRANSFORM protos REPLACE "(.+)" "${out}/ridgeline/v1/\\1.pb.cc" OUTPUT_VARIABLE messages)
list(TRANSFORM protos REPLACE "(.+)" "${out}/ridgeline/v1/\\1.grpc.pb.cc" OUTPUT_VARIABLE services)
list(TRANSFORM messages REPLACE "cc$" "h" OUTPUT_VARIABLE message_headers)
list(TRANSFORM services REPLACE "cc$" "h" OUTPUT_VARIABLE service_headers)

add_custom_command(
  OUTPUT ${messages} ${services} ${message_headers} ${service_headers}
  COMMAND protobuf::protoc -I "${CMAKE_CURRENT_SOURCE_DIR}" --cpp_out "${out}" --grpc_out "${out}"
    "--plugin=protoc-gen-grpc=$<TARGET_FILE:gRPC::grpc_cpp_plugin>" ${inputs}
  DEPENDS ${inputs}
  VERBATIM)

list(FILTER services EXCLUDE REGEX "(types|records)\\.grpc")
add_library(ridgeline_proto STATIC ${messages} ${services})
target_include_directories(ridgeline_proto SYSTEM PUBLIC "${out}")
target_compile_options(ridgeline_proto PRIVATE -w -O1)
target_link_libraries(ridgeline_proto PUBLIC protobuf::libprotobuf gRPC::grpc++)
