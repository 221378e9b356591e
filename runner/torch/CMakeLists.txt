find_package(Torch REQUIRED)

set(on_gpus "cuda_multiplier|gpu_devices|graph_recorder")
if(RIDGELINE_ONEDNN)
  add_layer(runner/torch USES runner/cpu EXCEPT "${on_gpus}")
  set_source_files_properties(cpu_engine.cc PROPERTIES COMPILE_DEFINITIONS RIDGELINE_ONEDNN)
else()
  # The headers are named only in what this build leaves out.
  add_library(ridgeline_cpu INTERFACE)
  set_target_properties(ridgeline_cpu PROPERTIES RIDGELINE_FOLDERS runner/cpu)
  add_layer(runner/torch USES runner/sdk runner/cpu EXCEPT "${on_gpus}|cpu/.*")
endif()
# These come with --no-as-needed, which keeps the libraries that only register a back end.
target_link_libraries(ridgeline_torch PUBLIC ${TORCH_LIBRARIES})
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
