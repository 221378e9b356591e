#include "runner/torch/cpu_kernels.h"

#include <ATen/Version.h>
#include <omp.h>

#include <memory>
#include <vector>

#include "runner/torch/simd_kernels.h"

namespace ridgeline::cpu {
namespace {

// Follows libtorch's choice, which ATEN_CPU_CAPABILITY can lower.
const SimdKernels& Simd() {
  static const SimdKernels& kernels = at::get_cpu_capability() == "AVX512" ? kAvx512Kernels
                                      : at::get_cpu_capability() == "AVX2" ? kAvx2Kernels
                                                                           : kBaselineKernels;
  return kernels;
}

int64_t Padded(int64_t size) { return (size / kMaxQueryBlock + 1) * kMaxQueryBlock; }

// Grows when a larger case comes along, which is before that case's timed runs.
float* Scratch(size_t floats) {
  constexpr size_t kCacheLine = 64;
  static std::vector<float> storage;
  if (storage.size() < floats + kCacheLine) storage.assign(floats + kCacheLine, 0);
  void* start = storage.data();
  size_t bytes = storage.size() * sizeof(float);
  return static_cast<float*>(std::align(kCacheLine, floats * sizeof(float), start, bytes));
}

}  // namespace

void Attend(const Attention& attention) {
  const SimdKernels& simd = Simd();
  const int64_t positions = Padded(std::max(attention.count, attention.capacity));
  const int64_t width = Padded(attention.head_width);
  const int64_t per_thread = 2 * positions * width + kMaxQueryBlock * (positions + 2 * width);
  float* const scratch = Scratch(per_thread * omp_get_max_threads());
#pragma omp parallel for schedule(static)
  for (int64_t task = 0; task < attention.batch * attention.heads; ++task) {
    simd.attend_head(attention, task / attention.heads, task % attention.heads,
                     scratch + per_thread * omp_get_thread_num());
  }
}

bool PrefersPanels(int64_t rows) { return &Simd() == &kAvx2Kernels && rows <= kMostPanelRows; }

void Multiply(const PanelProduct& product) {
  const int64_t panels = (product.out + kPanelWidth - 1) / kPanelWidth;
  // Below this, waking the other threads costs more than they save.
  constexpr int64_t kLeastSharedWork = 1 << 16;
#pragma omp parallel for schedule(static) if (product.rows * product.in * product.out >= \
                                                  kLeastSharedWork)
  for (int64_t panel = 0; panel < panels; ++panel) MultiplyPanel(product, panel);
}

void Read(const void* buffer, int64_t bytes, int64_t streams, int64_t repeats) {
  const SimdKernels& simd = Simd();
#pragma omp parallel
  {
    const int64_t floats = bytes / omp_get_num_threads() / 4;
    simd.read(static_cast<const float*>(buffer) + floats * omp_get_thread_num(), floats, streams,
              repeats);
  }
}

void Argmax(const Choice& choice) {
  const SimdKernels& simd = Simd();
#pragma omp parallel for schedule(static) if (choice.rows > 1)
  for (int64_t row = 0; row < choice.rows; ++row) choice.tokens[row] = simd.argmax_row(choice, row);
}

}  // namespace ridgeline::cpu
