find_package(Torch REQUIRED)

add_layer(runner/torch USES runner/sdk SOURCES
  aten_attention.cc
  aten_gpu.cc
  aten_operators.cc
  aten_probes.cc
  cpu_engine.cc
  gpu_engine.cc
  graph.cc
  host_processor.cc
  nibble_products.cc
  packed_integers.cc
  sparse_matrices.cc
  torch_model.cc
  torch_trainer.cc)
# These come with --no-as-needed, which keeps the libraries that only register a back end.
target_link_libraries(ridgeline_torch PUBLIC ${TORCH_LIBRARIES})

# One build of the kernels for each instruction set; cpu/kernels.cc chooses at run time.
function(add_simd_kernels isa)
  add_library(ridgeline_simd_${isa} OBJECT cpu/simd_attention.cc cpu/simd_product.cc cpu/simd_rows.cc)
  target_compile_definitions(ridgeline_simd_${isa} PRIVATE RIDGELINE_ISA=${isa})
  target_compile_options(ridgeline_simd_${isa} PRIVATE -ffp-contract=fast -fno-math-errno ${ARGN})
  target_sources(ridgeline_torch PRIVATE $<TARGET_OBJECTS:ridgeline_simd_${isa}>)
endfunction()

set(avx2_options -mavx2 -mfma -mf16c)
set(avx512_options ${avx2_options} -mavx512f -mavx512bw -mavx512dq -mavx512vl)

# The same for the integer kernels, which have more of them. Adds the objects to `target`.
function(add_integer_kernels target isa)
  add_library(ridgeline_integer_${isa} OBJECT "${CMAKE_CURRENT_FUNCTION_LIST_DIR}/cpu/simd_integer.cc")
  target_compile_definitions(ridgeline_integer_${isa} PRIVATE RIDGELINE_ISA=${isa} RIDGELINE_ISA_NAME="${isa}")
  target_compile_options(ridgeline_integer_${isa} PRIVATE -ffp-contract=fast -fno-math-errno ${ARGN})
  target_sources(${target} PRIVATE $<TARGET_OBJECTS:ridgeline_integer_${isa}>)
endfunction()

if(RIDGELINE_ONEDNN)
  find_package(dnnl CONFIG REQUIRED)
  find_package(OpenMP REQUIRED)
  target_sources(ridgeline_torch PRIVATE
    cpu/cpu_linears.cc
    cpu/experts.cc
    cpu/huge_pages.cc
    cpu/integer_packing.cc
    cpu/integer_products.cc
    cpu/kernels.cc
    cpu/multiplier.cc
    cpu/onednn_products.cc
    cpu/packing.cc
    cpu/probes.cc
    cpu/tuned_operators.cc)
  set_source_files_properties(cpu/multiplier.cc PROPERTIES COMPILE_OPTIONS -funroll-loops)
  set_source_files_properties(cpu_engine.cc PROPERTIES COMPILE_DEFINITIONS RIDGELINE_ONEDNN)
  target_link_libraries(ridgeline_torch PRIVATE DNNL::dnnl OpenMP::OpenMP_CXX)
  add_simd_kernels(baseline)
  add_simd_kernels(avx2 ${avx2_options})
  add_simd_kernels(avx512 ${avx512_options})
  add_integer_kernels(ridgeline_torch avx2 ${avx2_options})
  add_integer_kernels(ridgeline_torch avx512 ${avx512_options})
  add_integer_kernels(ridgeline_torch vnni ${avx512_options} -mavx512vnni -DRIDGELINE_VNNI)
  add_integer_kernels(ridgeline_torch amx ${avx512_options} -mavx512vnni -DRIDGELINE_VNNI -DRIDGELINE_AMX)
endif()

compile_by_folder(ridgeline_torch)

add_executable(runner-torch main.cc)
target_link_libraries(runner-torch PRIVATE ridgeline_torch)
# The linker would check pip's libtorch against the toolkit's NCCL, which may be older than the one
# that it loads.
target_link_options(runner-torch PRIVATE LINKER:--allow-shlib-undefined)

set(gpu_sources gpu_devices.cc graph_recorder.cc)
if(RIDGELINE_GPU AND TARGET torch_hip)
  target_sources(runner-torch PRIVATE ${gpu_sources})
  target_compile_definitions(runner-torch PRIVATE RIDGELINE_ROCM USE_ROCM)
  target_link_libraries(runner-torch PRIVATE hip::host)
elseif(RIDGELINE_GPU AND TARGET torch_cuda)
  # Apart, so that nvcc gets none of libtorch's options.
  add_library(ridgeline_cuda_kernels OBJECT matmul_launch.cu)
  set_target_properties(ridgeline_cuda_kernels PROPERTIES COMPILE_OPTIONS "")
  target_sources(runner-torch PRIVATE ${gpu_sources} cuda_multiplier.cc)
  target_compile_definitions(runner-torch PRIVATE RIDGELINE_CUDA)
  target_link_libraries(runner-torch PRIVATE ridgeline_cuda_kernels CUDA::cudart)
elseif(BUILD_TESTING)
  # Compiled but never linked, so that they cannot rot on machines with no GPU.
  find_path(CUDA_HEADERS cuda_runtime_api.h PATH_SUFFIXES targets/x86_64-linux/include REQUIRED)
  add_library(ridgeline_cuda_check OBJECT ${gpu_sources} cuda_multiplier.cc)
  compile_by_folder(ridgeline_cuda_check)
  target_compile_definitions(ridgeline_cuda_check PRIVATE C10_CUDA_NO_CMAKE_CONFIGURE_FILE)
  target_include_directories(ridgeline_cuda_check SYSTEM PRIVATE "${CUDA_HEADERS}")
  target_link_libraries(ridgeline_cuda_check PRIVATE ridgeline_torch)

  find_file(HIP_HEADERS hip PATHS /opt/rocm/include /usr/include NO_DEFAULT_PATH)
  if(HIP_HEADERS)
    # Through a link, since the system's other headers are not this compiler's.
    file(MAKE_DIRECTORY "${CMAKE_CURRENT_BINARY_DIR}/rocm")
    file(CREATE_LINK "${HIP_HEADERS}" "${CMAKE_CURRENT_BINARY_DIR}/rocm/hip" SYMBOLIC)
    add_library(ridgeline_rocm_check OBJECT gpu_devices.cc)
    target_compile_definitions(ridgeline_rocm_check PRIVATE RIDGELINE_ROCM __HIP_PLATFORM_AMD__)
    target_include_directories(ridgeline_rocm_check SYSTEM PRIVATE "${CMAKE_CURRENT_BINARY_DIR}/rocm")
    target_link_libraries(ridgeline_rocm_check PRIVATE ridgeline_torch)
  endif()
endif()
