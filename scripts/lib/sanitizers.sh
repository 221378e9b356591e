# shellcheck shell=bash
# Builds with sanitizers. Source this file after environment.sh.

# configure_sanitized NAME FLAGS [CMAKE OPTION…]: sets `build` to build/NAME, which has no engine.
configure_sanitized() {
  local prefix=${environments:?}/build
  build=${root:?}/build/$1
  export CCACHE_BASEDIR=$root
  configure_once "$prefix" "$root" "$build" \
    -DCMAKE_CXX_COMPILER_LAUNCHER="$prefix/bin/ccache" \
    -DCMAKE_BUILD_TYPE=Sanitized \
    -DCMAKE_CXX_FLAGS="$2 -g1 -DNDEBUG -D_GLIBCXX_ASSERTIONS -fno-sanitize-recover=undefined -w" \
    -DCMAKE_COMPILE_WARNING_AS_ERROR=OFF \
    -DRIDGELINE_TORCH=OFF -DRIDGELINE_GGML=OFF -DRIDGELINE_ONEDNN=OFF "${@:3}"
}
