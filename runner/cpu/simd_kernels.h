#pragma once

#include <cstdint>

#include "runner/cpu/kernels.h"

// The single-threaded parts of kernels.h. Each simd_*.cc is compiled once for each instruction set,
// into the namespace that RIDGELINE_ISA names.
namespace ridgeline::cpu {

// The most queries that attention takes at once, on any instruction set. Scratch sizes are padded
// to a multiple of it.
inline constexpr int64_t kMaxQueryBlock = 32;

// The most rows that a product takes through a panel at once.
inline constexpr int64_t kMaxRowBlock = 132;

// The most heads that one step of attention takes through their shared keys at once.
inline constexpr int64_t kMaxHeadBlock = 8;

// The cache holds the new positions already. `heads` share their keys, and are several only for one
// new position. With P the padded positions and H the padded head width, `scratch` holds
// kMaxQueryBlock·(P + 2·H) floats, and 2·P·H more for several positions.
using AttendHeadKernel = void(const Attention& attention, int64_t sequence, int64_t first_head,
                              int64_t heads, float* scratch);
// `head` counts the KV heads of all sequences.
using AppendToCacheKernel = void(const Attention& attention, int64_t head);
using RotateRowKernel = void(const Rotation& rotation, int64_t row);
using GateRowKernel = void(const Gating& gating, int64_t row);
using MixRowKernel = void(const Mixing& mixing, int64_t row);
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
  RotateRowKernel* rotate_row;
  GateRowKernel* gate_row;
  MixRowKernel* mix_row;
  AppendToCacheKernel* append_to_cache;
};

#define RIDGELINE_DECLARE_KERNELS(isa)                                                \
  namespace isa {                                                                     \
  AttendHeadKernel AttendHead;                                                        \
  MultiplyPanelKernel MultiplyPanel;                                                  \
  NormalizeRowKernel NormalizeRow;                                                    \
  ArgmaxRowKernel ArgmaxRow;                                                          \
  ReadKernel Read;                                                                    \
  RotateRowKernel RotateRow;                                                          \
  GateRowKernel GateRow;                                                              \
  AppendToCacheKernel AppendToCache;                                                  \
  MixRowKernel MixRow;                                                                \
  inline constexpr SimdKernels kKernels = {AttendHead, MultiplyPanel, NormalizeRow,   \
                                           ArgmaxRow,  Read,          RotateRow,      \
                                           GateRow,    MixRow,        AppendToCache}; \
  }

RIDGELINE_DECLARE_KERNELS(baseline)
RIDGELINE_DECLARE_KERNELS(avx2)
RIDGELINE_DECLARE_KERNELS(avx512)

#undef RIDGELINE_DECLARE_KERNELS

}  // namespace ridgeline::cpu
