# The CPU's kernels once more, with each prefetch reported to the test.
add_test_program(prefetch_tests ridgeline_sdk "${CMAKE_CURRENT_LIST_DIR}/prefetch_test.cc")

function(add_watched_kernels isa)
  set(sources simd_attention.cc simd_integer.cc simd_product.cc simd_rows.cc)
  list(TRANSFORM sources PREPEND "${PROJECT_SOURCE_DIR}/runner/cpu/")
  add_library(watched_${isa} OBJECT ${sources})
  target_compile_definitions(watched_${isa} PRIVATE RIDGELINE_ISA=${isa} RIDGELINE_ISA_NAME="${isa}")
  target_compile_options(watched_${isa} PRIVATE -Og -mavx2 -mfma -mf16c ${ARGN}
    "-include${CMAKE_CURRENT_FUNCTION_LIST_DIR}/watched_prefetches.h")
  set_target_properties(watched_${isa} PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
  target_sources(prefetch_tests PRIVATE $<TARGET_OBJECTS:watched_${isa}>)
endfunction()

add_watched_kernels(avx2)
add_watched_kernels(avx512 -mavx512f -mavx512bw -mavx512dq -mavx512vl -DRIDGELINE_VNNI -DRIDGELINE_AMX
  "-iquote${PROJECT_SOURCE_DIR}/tests/support/emulated")
