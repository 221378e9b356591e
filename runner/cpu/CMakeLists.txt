find_package(dnnl CONFIG REQUIRED GLOBAL)
find_package(OpenMP REQUIRED GLOBAL)

add_layer(runner/cpu USES runner/sdk EXCEPT "simd_.*")
set_source_files_properties(multiplier.cc PROPERTIES COMPILE_OPTIONS -funroll-loops)
target_link_libraries(ridgeline_cpu PUBLIC DNNL::dnnl OpenMP::OpenMP_CXX)

# One build of the kernels for each instruction set; kernels.cc chooses at run time.
function(add_simd_kernels isa)
  add_library(ridgeline_simd_${isa} OBJECT simd_attention.cc simd_product.cc simd_rows.cc)
  target_compile_definitions(ridgeline_simd_${isa} PRIVATE RIDGELINE_ISA=${isa})
  target_compile_options(ridgeline_simd_${isa} PRIVATE -ffp-contract=fast -fno-math-errno ${ARGN})
  target_sources(ridgeline_cpu PRIVATE $<TARGET_OBJECTS:ridgeline_simd_${isa}>)
endfunction()

set(avx2_options -mavx2 -mfma -mf16c -mprfchw)
set(avx512_options ${avx2_options} -mavx512f -mavx512bw -mavx512dq -mavx512vl)

# The same for the integer kernels, which have more of them. Adds the objects to `target`.
function(add_integer_kernels target isa)
  add_library(ridgeline_integer_${isa} OBJECT "${CMAKE_CURRENT_FUNCTION_LIST_DIR}/simd_integer.cc")
  target_compile_definitions(ridgeline_integer_${isa} PRIVATE RIDGELINE_ISA=${isa} RIDGELINE_ISA_NAME="${isa}")
  target_compile_options(ridgeline_integer_${isa} PRIVATE -ffp-contract=fast -fno-math-errno ${ARGN})
  target_sources(${target} PRIVATE $<TARGET_OBJECTS:ridgeline_integer_${isa}>)
endfunction()

add_simd_kernels(baseline)
add_simd_kernels(avx2 ${avx2_options})
add_simd_kernels(avx512 ${avx512_options})
add_integer_kernels(ridgeline_cpu avx2 ${avx2_options})
add_integer_kernels(ridgeline_cpu avx512 ${avx512_options})
add_integer_kernels(ridgeline_cpu vnni ${avx512_options} -mavx512vnni -DRIDGELINE_VNNI)
add_integer_kernels(ridgeline_cpu amx ${avx512_options} -mavx512vnni -DRIDGELINE_VNNI -DRIDGELINE_AMX)
compile_by_folder(ridgeline_cpu)
