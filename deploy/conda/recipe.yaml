# `scripts/package conda` fills it with programs that are built already. They keep their libraries
# under opt/, so that the package goes with any PyTorch or llama.cpp in its environment.
context:
  name: ${{ env.get("RIDGELINE_NAME") }}
  version: ${{ env.get("RIDGELINE_VERSION") }}
  cuda: ${{ env.get("RIDGELINE_CUDA_VERSION", default="none") }}

package:
  name: ${{ name }}
  version: ${{ version }}

about:
  summary: ${{ env.get("RIDGELINE_SUMMARY") }}
  license: Apache-2.0

source:
  path: ${{ env.get("RIDGELINE_STAGE") }}
  use_gitignore: false

build:
  script:
    - mkdir -p "$PREFIX/opt/ridgeline" "$PREFIX/bin"
    - cp -a bin lib share "$PREFIX/opt/ridgeline"
    - if: name == "ridgeline"
      then:
        - ln -s ../opt/ridgeline/bin/{agent,coordinator,ridgeline-service} "$PREFIX/bin"
        - mkdir -p "$PREFIX/share"
        - ln -s ../opt/ridgeline/share/ridgeline "$PREFIX/share"
  dynamic_linking: {binary_relocation: false}
  prefix_detection: {ignore: true}

requirements:
  run:
    - __glibc >=2.34
    - if: name == "ridgeline"
      then: matplotlib-base >=3.7 # For `plot`.
      else: ridgeline ==${{ version }}
    # As in environment-cuda.yml.
    - if: name == "ridgeline-cuda"
      then:
        - libtorch 2.10.0.* cuda*
        - cuda-version ${{ cuda }}.*
        - libstdcxx >=15
        - pcre2 10.*
        - libutf8proc >=2.11,<2.12
