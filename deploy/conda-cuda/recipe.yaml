# `scripts/package conda ridgeline-agent-cuda` fills it with programs that are built already.
# conda-forge's CUDA libtorch needs an older Abseil and MKL than the agent's gRPC and ggml do, so the
# agent keeps its own libraries under opt/, and the package takes an environment to itself.
package:
  name: ridgeline-agent-cuda
  version: 0.3.0

about:
  summary: Ridgeline's agent, with its runner for NVIDIA cards
  license: Apache-2.0

source:
  path: ${{ env.get("RIDGELINE_STAGE") }}
  use_gitignore: false

build:
  string: cuda${{ env.get("RIDGELINE_CUDA_VERSION") | replace(".", "") }}
  script:
    - mkdir -p "$PREFIX/opt/ridgeline" "$PREFIX/bin"
    - cp -a bin lib share "$PREFIX/opt/ridgeline"
    - ln -s ../opt/ridgeline/bin/agent ../opt/ridgeline/bin/ridgeline-service "$PREFIX/bin"
  dynamic_linking: {binary_relocation: false}
  prefix_detection: {ignore: true}

requirements:
  # As in environment-cuda.yml.
  run:
    - libtorch 2.10.0.* cuda*
    - cuda-version ${{ env.get("RIDGELINE_CUDA_VERSION") }}.*
    - libstdcxx >=15
    - pcre2 10.*
    - libutf8proc >=2.11,<2.12
