#pragma once

#include "runner/cpu/simd.h"

// What every product on panels does before and after its sums, which are [rows][kPanelWidth].
namespace ridgeline::cpu {

// No prefetch may reach this. One of a page that is not mapped walks the page tables every time,
// which in a virtual machine can take longer than a small product does.
static inline const char* EndOf(const Panels& weights) {
  return weights.data + (weights.out + kPanelWidth - 1) / kPanelWidth * weights.panel_bytes;
}

static constexpr int64_t kPage = 4096;

// FetchAcrossPages stays before `end` for the positions before this.
static inline const char* LimitAcrossPages(const char* end) {
  return end - reinterpret_cast<uintptr_t>(end) % (4 * kPage) - 4 * kPage;
}

// Intel's cores draw a tenth more from four pages at once. Called for each four lines of a block of
// four pages, this fetches the whole next block, a line of each page at a time.
[[gnu::always_inline]] static inline void FetchAcrossPages(const char* position) {
  const auto offset = static_cast<int64_t>(reinterpret_cast<uintptr_t>(position) % (4 * kPage));
  const char* const first = position - offset + 4 * kPage + offset / 4;
#pragma GCC unroll 4
  for (int64_t page = 0; page < 4; ++page) __builtin_prefetch(first + page * kPage);
}

static inline void StartWithBias(const Product& product, int64_t panel, int64_t rows, float* sums) {
  const int64_t first = panel * kPanelWidth;
  const int64_t count = Least(kPanelWidth, product.weights.out - first);
  for (int64_t i = 0; i < kPanelWidth; i += kLanes) {
    const Floats bias =
        product.bias != nullptr && i < count ? Load(product.bias + first + i, count - i) : Floats{};
    for (int64_t row = 0; row < rows; ++row) Store(bias, sums + row * kPanelWidth + i);
  }
}

// Another core has often read these lines last, and stores to them would hold up the next panel.
static inline void ClaimResults(const Product& product, int64_t panel, int64_t first_row,
                                int64_t rows) {
  const bool is_gated = product.gated_width > 0;
  const int64_t width = is_gated ? kGateWidth : kPanelWidth;
  const int64_t end =
      Least((panel + 1) * width, is_gated ? product.gated_width : product.weights.out);
  for (int64_t row = first_row; row < first_row + rows; ++row) {
    for (int64_t i = panel * width; i < end; i += kCacheLine / sizeof(float))
      __builtin_prefetch(static_cast<float*>(product.result) + row * product.result_stride + i, 1);
  }
}

// x·sigmoid(2u), which equals the tanh form.
static inline Floats Gelu(Floats x) {
  return TimesSigmoid(x, x * (1.5957691216F + 0.0713548163F * x * x));
}

template <typename T>
static void WriteWithEpilogue(const Product& product, int64_t panel, int64_t first_row,
                              int64_t rows, const float* sums) {
  const int64_t first = panel * kPanelWidth;
  const int64_t count = Least(kPanelWidth, product.weights.out - first);
  T* result = static_cast<T*>(product.result) + first_row * product.result_stride;
  for (int64_t row = 0; row < rows; ++row, result += product.result_stride, sums += kPanelWidth) {
    if (product.gated_width > 0) {
      GateStretch(sums, result + first / 2, product.gated_width - first / 2);
      continue;
    }
    for (int64_t i = 0; i < count; i += kLanes) {
      Floats values = Load(sums + i);
      if (product.gelu) values = Gelu(values);
      if (product.adds_to_result)
        values = values * product.added_scale + Load(result + first + i, count - i);
      Store(values, result + first + i, count - i);
    }
  }
}

}  // namespace ridgeline::cpu
