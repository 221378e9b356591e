#pragma once

#include <cstdint>

#include "runner/torch/cpu_kernels.h"

namespace ridgeline::cpu {

// The most queries that attention takes at once, on any instruction set. Scratch sizes are padded
// to a multiple of it.
inline constexpr int64_t kMaxQueryBlock = 32;

// The single-threaded parts of cpu_kernels.h, compiled once for each instruction set.
struct SimdKernels {
  // With P the padded positions and H the padded head width, `scratch` holds
  // 2·P·H + kMaxQueryBlock·(P + 2·H) floats.
  void (*attend_head)(const Attention& attention, int64_t sequence, int64_t head, float* scratch);
  int64_t (*argmax_row)(const Choice& choice, int64_t row);
  void (*read)(const float* values, int64_t count, int64_t streams, int64_t repeats);
};

extern const SimdKernels kBaselineKernels;
extern const SimdKernels kAvx2Kernels;
extern const SimdKernels kAvx512Kernels;

}  // namespace ridgeline::cpu
