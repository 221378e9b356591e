#pragma once

#include <cstdint>
#include <optional>

namespace ridgeline {

// What has run on libtorch's meta device, whose tensors have sizes and no numbers. The first call
// of Meta adds the shapes of the kernels that libtorch knows only from Python.
struct MetaTrace {
  int64_t live_bytes = 0;
  int64_t peak_bytes = 0;
  // Of threads, in the latest launch. Nothing without a mask: that goes to flash attention, which
  // splits the keys by itself.
  std::optional<int64_t> attention_blocks;
  int64_t experts = 0;  // The test sets it. A router chooses them all in turn.
};

MetaTrace& Meta();

}  // namespace ridgeline
