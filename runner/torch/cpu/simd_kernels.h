#pragma once

#include <cstdint>

#include "runner/torch/cpu/kernels.h"

// The single-threaded parts of kernels.h. Each simd_*.cc is compiled once for each instruction set,
// into the namespace that RIDGELINE_ISA names.
namespace ridgeline::cpu {

// The most queries that attention takes at once, on any instruction set. Scratch sizes are padded
// to a multiple of it.
inline constexpr int64_t kMaxQueryBlock = 32;

// The most rows that a product takes through a panel at once.
inline constexpr int64_t kMaxRowBlock = 132;

// With P the padded positions and H the padded head width, `scratch` holds
// 2·P·H + kMaxQueryBlock·(P + 2·H) floats.
using AttendHeadKernel = void(const Attention& attention, int64_t sequence, int64_t head,
                              float* scratch);
using MultiplyPanelKernel = void(const Product& product, int64_t panel, int64_t first_row,
                                 int64_t rows);
using NormalizeRowKernel = void(const Normalization& normalization, int64_t row);
using ArgmaxRowKernel = int64_t(const Choice& choice, int64_t row);
using ReadKernel = void(const Reading& share);

struct SimdKernels {
  AttendHeadKernel* attend_head;
  MultiplyPanelKernel* multiply_panel;
  NormalizeRowKernel* normalize_row;
  ArgmaxRowKernel* argmax_row;
  ReadKernel* read;
};

#define RIDGELINE_DECLARE_KERNELS(isa)                                                         \
  namespace isa {                                                                              \
  AttendHeadKernel AttendHead;                                                                 \
  MultiplyPanelKernel MultiplyPanel;                                                           \
  NormalizeRowKernel NormalizeRow;                                                             \
  ArgmaxRowKernel ArgmaxRow;                                                                   \
  ReadKernel Read;                                                                             \
  inline constexpr SimdKernels kKernels = {AttendHead, MultiplyPanel, NormalizeRow, ArgmaxRow, \
                                           Read};                                              \
  }

RIDGELINE_DECLARE_KERNELS(baseline)
RIDGELINE_DECLARE_KERNELS(avx2)
RIDGELINE_DECLARE_KERNELS(avx512)

#undef RIDGELINE_DECLARE_KERNELS

}  // namespace ridgeline::cpu
