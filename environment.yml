# What builds Ridgeline and its tests. The scripts install it into .env/build.
channels:
  - conda-forge
  - nodefaults
dependencies:
  # Toolchain
  - cxx-compiler=2.0
  - gxx=15
  - cmake=4
  - ninja=1.13
  - ccache=4
  - pkg-config
  # Libraries. The first three are those of environment-torch.yml, so adding it replaces nothing.
  - libprotobuf=7.35.1
  - libabseil=20260526
  - _openmp_mutex=*=*_llvm
  - onednn=3.13=omp*
  - libgrpc=1.83
  - libsqlite>=3.51.3 # Earlier versions can corrupt a WAL that two connections write.
  - libhwloc=2
  - yaml-cpp=0.8
  - cli11=2.7
  - nlohmann_json=3.12
  - libcurl=8
  - openssl=3
  - pcre2=10
  - libutf8proc=2
  - llama.cpp=9222=cpu* # For ggml, its Vulkan back end and llama-server.
  - shaderc # For glslc.
  - libvulkan-headers=1.4
  - libvulkan-loader=1.4
  - prometheus-cpp=1.3
  - libboost-headers=1.91 # For Beast, the HTTP server.
  - zlib=1
  - mimalloc=3
  - plotly=7 # For plotly.min.js, which the report carries.
  - python=3.11
  - mesa-lavapipe # A Vulkan device for machines with no GPU.
  # What the tests compile against
  - cuda-cudart-dev_linux-64=13.0 # Headers alone, to compile the CUDA-only source anywhere.
  - cuda-crt-dev_linux-64=13.0
  - gtest=1.17
  - gmock=1.17
