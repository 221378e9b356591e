# One build, split so that the coordinator and a Vulkan-only agent install without libtorch.
# Versions are those of environment.yml. `scripts/package conda` builds it.
context:
  version: 0.3.0

recipe:
  name: ridgeline
  version: ${{ version }}

about:
  summary: Measures how fast language models run on each device of a fleet, and what limits it
  license: Apache-2.0

outputs:
  - staging:
      name: everything
    source:
      path: ../..
    requirements:
      build:
        - ${{ compiler('cxx') }}
        - ${{ stdlib('c') }}
        - cmake 4.*
        - ninja
        - pkg-config
        - shaderc
      host:
        - libtorch 2.14.1.* cpu_mkl*
        - onednn 3.13.* omp*
        - libgrpc 1.83.*
        - libprotobuf
        - libabseil
        - libsqlite >=3.51.3
        - libhwloc 2.*
        - yaml-cpp 0.8.*
        - cli11 2.7.*
        - nlohmann_json 3.12.*
        - libcurl 8.*
        - openssl 3.*
        - pcre2 10.*
        - libutf8proc 2.*
        - llama.cpp ==9222 cpu*
        - libvulkan-headers 1.4.*
        - libvulkan-loader 1.4.*
        - prometheus-cpp 1.3.*
        - libboost-headers 1.91.*
        - zlib 1.*
        - mimalloc 3.*
        - plotly 7.*
        - python 3.11.*
      # Each package below names its own.
      ignore_run_exports:
        by_name: [libtorch, onednn, python_abi, libvulkan-loader, llama.cpp]
    build:
      script:
        env:
          RIDGELINE_COMMIT: ${{ env.get("RIDGELINE_COMMIT", default="unknown") }}
        content:
          - cmake -B build -G Ninja -DCMAKE_BUILD_TYPE=Release -DBUILD_TESTING=OFF
            -DCMAKE_PREFIX_PATH="$PREFIX" -DCMAKE_INSTALL_PREFIX="$PREFIX"
          - cmake --build build --parallel "$CPU_COUNT"
          - cmake --install build

  - package: {name: ridgeline-shared}
    inherit: {from: everything, run_exports: false}
    build:
      files: [bin/ridgeline-service, share/ridgeline, share/doc/ridgeline]

  - package: {name: ridgeline-coordinator}
    inherit: everything
    build:
      files: [bin/coordinator, share/bash-completion/completions/coordinator]
    requirements:
      run:
        - ${{ pin_subpackage('ridgeline-shared', exact=True) }}
        - mimalloc 3.*
        - matplotlib-base >=3.7 # For `plot`.
    tests:
      - script: [coordinator --version, test ! -e "$PREFIX/lib/libtorch.so"]

  - package: {name: ridgeline-agent}
    inherit: everything
    build:
      files: [bin/agent, bin/engine-host, bin/probe, share/bash-completion/completions/agent]
    requirements:
      run:
        - llama.cpp ==9222 cpu* # Its ggml writes GGUF files.
        - onednn 3.13.* omp* # For probe.
        - ${{ pin_subpackage('ridgeline-shared', exact=True) }}

  - package: {name: ridgeline-agent-cpu}
    inherit: everything
    build:
      files: [bin/runner-torch]
    requirements:
      run:
        - ${{ pin_subpackage('ridgeline-agent', exact=True) }}
        - libtorch 2.14.1.* cpu_mkl*
        - onednn 3.13.* omp*
        - llama.cpp ==9222 cpu* # Its ggml quantizes weights.
    tests:
      - script: [agent --version | grep libtorch]

  - package: {name: ridgeline-agent-vulkan}
    inherit: everything
    build:
      files: [bin/runner-ggml]
    requirements:
      run:
        - ${{ pin_subpackage('ridgeline-agent', exact=True) }}
        - llama.cpp ==9222 cpu*
        - libvulkan-loader 1.4.*
    tests:
      - script: [agent --version | grep ggml, test ! -e "$PREFIX/lib/libtorch.so"]

  - package: {name: ridgeline}
    requirements:
      run:
        - ${{ pin_subpackage('ridgeline-coordinator', exact=True) }}
        - ${{ pin_subpackage('ridgeline-agent-cpu', exact=True) }}
        - ${{ pin_subpackage('ridgeline-agent-vulkan', exact=True) }}
