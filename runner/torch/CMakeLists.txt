find_package(Torch REQUIRED)

add_library(ridgeline_torch STATIC
  aten_operators.cc
  aten_probes.cc
  cpu_engine.cc
  gpu_engine.cc
  graph.cc
  host_processor.cc
  torch_model.cc)
# These come with --no-as-needed, which keeps the libraries that only register a back end.
target_link_libraries(ridgeline_torch PUBLIC ridgeline_measure ${TORCH_LIBRARIES})

# One build of the kernels for each instruction set; cpu_kernels.cc chooses at run time.
function(add_simd_kernels isa)
  add_library(ridgeline_simd_${isa} OBJECT simd_kernels.cc)
  target_compile_definitions(ridgeline_simd_${isa} PRIVATE RIDGELINE_SIMD_KERNELS=k${isa}Kernels)
  target_compile_options(ridgeline_simd_${isa} PRIVATE -ffp-contract=fast ${ARGN})
  target_sources(ridgeline_torch PRIVATE $<TARGET_OBJECTS:ridgeline_simd_${isa}>)
endfunction()

if(RIDGELINE_ONEDNN)
  find_package(dnnl CONFIG REQUIRED)
  find_package(OpenMP REQUIRED)
  target_sources(ridgeline_torch PRIVATE
    cpu_kernels.cc
    cpu_probes.cc
    huge_pages.cc
    panel_product.cc
    tuned_cpu_operators.cc)
  set_source_files_properties(panel_product.cc PROPERTIES
    COMPILE_OPTIONS "-ffp-contract=fast;-mavx2;-mfma")
  set_source_files_properties(cpu_engine.cc PROPERTIES COMPILE_DEFINITIONS RIDGELINE_ONEDNN)
  target_link_libraries(ridgeline_torch PRIVATE DNNL::dnnl OpenMP::OpenMP_CXX)
  add_simd_kernels(Baseline)
  add_simd_kernels(Avx2 -mavx2 -mfma)
  add_simd_kernels(Avx512 -mavx512f -mavx512bw -mavx512dq -mavx512vl -mfma)
endif()

add_executable(runner-torch main.cc)
target_link_libraries(runner-torch PRIVATE ridgeline_torch)

if(TARGET torch_hip)
  target_sources(runner-torch PRIVATE cuda_driver.cc)
  target_compile_definitions(runner-torch PRIVATE RIDGELINE_GPU_BUILD RIDGELINE_ROCM USE_ROCM)
  target_link_libraries(runner-torch PRIVATE hip::host)
elseif(TARGET torch_cuda)
  target_sources(runner-torch PRIVATE cuda_driver.cc)
  target_compile_definitions(runner-torch PRIVATE RIDGELINE_GPU_BUILD)
  target_link_libraries(runner-torch PRIVATE CUDA::cudart)
elseif(BUILD_TESTING)
  # Compiled but never linked, so that it cannot rot on machines with no GPU.
  find_path(CUDA_HEADERS cuda_runtime_api.h PATH_SUFFIXES targets/x86_64-linux/include REQUIRED)
  add_library(ridgeline_cuda_check OBJECT cuda_driver.cc)
  target_compile_definitions(ridgeline_cuda_check PRIVATE C10_CUDA_NO_CMAKE_CONFIGURE_FILE)
  target_include_directories(ridgeline_cuda_check SYSTEM PRIVATE "${CUDA_HEADERS}")
  target_link_libraries(ridgeline_cuda_check PRIVATE ridgeline_torch)
endif()
