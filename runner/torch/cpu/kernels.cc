#include "runner/torch/cpu/kernels.h"

#include <ATen/Version.h>
#include <omp.h>

#include <memory>
#include <vector>

#include "runner/torch/cpu/simd_kernels.h"

namespace ridgeline::cpu {
namespace {

// Follows libtorch's choice, which ATEN_CPU_CAPABILITY can lower.
const SimdKernels& Simd() {
  static const SimdKernels& kernels = at::get_cpu_capability() == "AVX512" ? avx512::kKernels
                                      : at::get_cpu_capability() == "AVX2" ? avx2::kKernels
                                                                           : baseline::kKernels;
  return kernels;
}

int64_t Padded(int64_t size) { return (size / kMaxQueryBlock + 1) * kMaxQueryBlock; }

// Below this many multiply-adds, waking the other threads costs more than they save.
constexpr int64_t kLeastSharedWork = 1 << 16;

// As few as fit, unless more would keep a tenth of the threads from standing idle. Each block reads
// the weights again, so none is made small.
int64_t RowBlocks(int64_t rows, int64_t panels) {
  constexpr int64_t kLeastRows = 12;
  const int64_t threads = omp_get_max_threads();
  const auto is_even = [&](int64_t tasks) {
    return 10 * tasks >= 9 * threads * ((tasks + threads - 1) / threads);
  };
  int64_t blocks = (rows + kMaxRowBlock - 1) / kMaxRowBlock;
  while (!is_even(blocks * panels) && rows / (blocks + 1) >= kLeastRows) ++blocks;
  return blocks;
}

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

bool HasAvx2() { return &Simd() != &baseline::kKernels; }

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

void Multiply(const Product& product) {
  const SimdKernels& simd = Simd();
  const Panels& weights = product.weights;
  const int64_t panels = (weights.out + kPanelWidth - 1) / kPanelWidth;
  const int64_t blocks = RowBlocks(product.rows, panels);
#pragma omp parallel for schedule(static) if (product.rows * weights.in * weights.out >= \
                                                  kLeastSharedWork)
  for (int64_t task = 0; task < blocks * panels; ++task) {
    const int64_t block = task / panels;
    const int64_t first = product.rows * block / blocks;
    simd.multiply_panel(product, task % panels, first, product.rows * (block + 1) / blocks - first);
  }
}

void Normalize(const Normalization& normalization) {
  const SimdKernels& simd = Simd();
#pragma omp parallel for schedule(static) if (8 * normalization.rows * normalization.width >= \
                                                  kLeastSharedWork)
  for (int64_t row = 0; row < normalization.rows; ++row) simd.normalize_row(normalization, row);
}

void Read(const Reading& reading) {
  const SimdKernels& simd = Simd();
#pragma omp parallel
  {
    Reading share = reading;
    share.bytes /= omp_get_num_threads();
    share.buffer = static_cast<const char*>(reading.buffer) + share.bytes * omp_get_thread_num();
    simd.read(share);
  }
}

void Argmax(const Choice& choice) {
  const SimdKernels& simd = Simd();
#pragma omp parallel for schedule(static) if (choice.rows > 1)
  for (int64_t row = 0; row < choice.rows; ++row) choice.tokens[row] = simd.argmax_row(choice, row);
}

}  // namespace ridgeline::cpu
