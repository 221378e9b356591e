#pragma once

#include <cstdint>

namespace ridgeline::cpu {

inline constexpr int64_t kPanelWidth = 64;
inline constexpr int64_t kMostPanelRows = 64;

// An fp32 product of at most kMostPanelRows rows with weights in oneDNN's packed layout: panels of
// kPanelWidth outputs, each [padded_in][kPanelWidth].
struct PanelProduct {
  const float* x = nullptr;  // [rows, in]
  const float* weights = nullptr;
  const float* bias = nullptr;  // May be null.
  float* result = nullptr;      // [rows, out]
  int64_t rows = 0;
  int64_t in = 0;
  int64_t padded_in = 0;
  int64_t out = 0;
  bool gelu = false;
  bool adds_to_result = false;
};

// Computes one panel's outputs, reading its weights once and in order. Needs AVX2 and FMA.
void MultiplyPanel(const PanelProduct& product, int64_t panel);

}  // namespace ridgeline::cpu
