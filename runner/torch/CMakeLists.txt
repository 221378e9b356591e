find_package(Torch REQUIRED)
find_package(dnnl CONFIG REQUIRED)
find_package(OpenMP REQUIRED)

add_library(ridgeline_torch STATIC
  cpu_kernels.cc
  cpu_probes.cc
  graph.cc
  huge_pages.cc
  plain_operators.cc
  torch_engine.cc
  torch_model.cc
  tuned_cpu_operators.cc)
target_link_libraries(ridgeline_torch
  PUBLIC ridgeline_measure ${TORCH_LIBRARIES}
  PRIVATE DNNL::dnnl OpenMP::OpenMP_CXX)

# One build of the kernels for each instruction set; cpu_kernels.cc chooses at run time.
function(add_simd_kernels isa)
  add_library(ridgeline_simd_${isa} OBJECT simd_kernels.cc)
  target_compile_definitions(ridgeline_simd_${isa} PRIVATE RIDGELINE_SIMD_KERNELS=k${isa}Kernels)
  target_compile_options(ridgeline_simd_${isa} PRIVATE -ffp-contract=fast ${ARGN})
  target_sources(ridgeline_torch PRIVATE $<TARGET_OBJECTS:ridgeline_simd_${isa}>)
endfunction()
add_simd_kernels(Baseline)
add_simd_kernels(Avx2 -mavx2 -mfma)
add_simd_kernels(Avx512 -mavx512f -mavx512bw -mavx512dq -mavx512vl -mfma)

add_executable(runner-torch main.cc)
target_link_libraries(runner-torch PRIVATE ridgeline_torch)
