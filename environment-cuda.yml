# What builds runner-torch for NVIDIA cards, and nothing else. scripts/build-cuda adds a last line
# with the CUDA version that the driver allows, and installs it under .env/.
channels:
  - conda-forge
  - nodefaults
dependencies:
  - libtorch=2.10.0=cuda*
  - cuda-nvcc # libtorch's CMake package asks for a CUDA compiler.
  - cuda-cudart-dev
  - cuda-nvrtc-dev
  - libcublas-dev
  - libcufft-dev
  - libcurand-dev
  - libcusparse-dev
  - cuda-nvtx-dev
  - gxx=14
  - cmake=4
  - ninja=1.13
  - nlohmann_json=3.12
  - pcre2=10
  - libutf8proc=2
