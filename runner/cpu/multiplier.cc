// Both kernels are plain loops for any x86-64, left to the compiler.
#include "runner/cpu/multiplier.h"

#include <algorithm>

#include "model/error.h"

namespace ridgeline {
namespace {

constexpr int64_t kStride = kMatmulSize;
constexpr int64_t kBlock = kMatmulBlock;

// One row of a block. It walks down a column for every result, and uses one number of each line.
void MultiplyNaively(const float* left, const float* right, float* result) {
  for (int64_t column = 0; column < kBlock; ++column) {
    float sum = 0;
    for (int64_t k = 0; k < kMatmulSize; ++k) sum += left[k] * right[k * kStride + column];
    result[column] = sum;
  }
}

// A whole block. It copies a tile of `right` to where it stays in L1, and uses it for every row.
void MultiplyInTiles(const float* left, const float* right, float* result) {
  float sums[kBlock][kBlock] = {};
  for (int64_t first = 0; first < kMatmulSize; first += kBlock) {
    float tile[kBlock][kBlock];
    for (int64_t k = 0; k < kBlock; ++k)
      std::copy_n(right + (first + k) * kStride, kBlock, tile[k]);
    for (int64_t row = 0; row < kBlock; ++row) {
      for (int64_t k = 0; k < kBlock; ++k) {
        const float factor = left[row * kStride + first + k];
        for (int64_t column = 0; column < kBlock; ++column)
          sums[row][column] += factor * tile[k][column];
      }
    }
  }
  for (int64_t row = 0; row < kBlock; ++row) std::copy_n(sums[row], kBlock, result + row * kStride);
}

class CpuMultiplier : public Multiplier {
 public:
  explicit CpuMultiplier(const Operands& operands)
      : operands_(operands), result_(kMatmulSize * kMatmulSize) {}

  void Prepare(const MatmulCase& c, const Slice& slice) override {
    if (c.warps != 0) throw Error(Fault::kUnsupported, "a CPU has no warps; use `threads`");
    kernel_ = c.kernel == MatmulKernel::kTiled ? MultiplyInTiles : MultiplyNaively;
    // A naive slice may have few blocks, which would not share out evenly.
    task_rows_ = c.kernel == MatmulKernel::kTiled ? kBlock : 1;
    slice_ = slice;
    std::fill_n(result_.begin(), slice.rows * kStride, 0);
  }

  void Multiply() override {
#pragma omp parallel for collapse(2) schedule(dynamic)
    for (int64_t row = 0; row < slice_.rows; row += task_rows_) {
      for (int64_t column = 0; column < slice_.columns; column += kBlock) {
        kernel_(&operands_.left[row * kStride], &operands_.right[column],
                &result_[row * kStride + column]);
      }
    }
  }

  std::span<const float> Result() override { return result_; }

 private:
  const Operands& operands_;
  std::vector<float> result_;
  void (*kernel_)(const float*, const float*, float*) = MultiplyNaively;
  int64_t task_rows_ = 1;
  Slice slice_;
};

}  // namespace

std::unique_ptr<Multiplier> NewCpuMultiplier(const Operands& operands) {
  return std::make_unique<CpuMultiplier>(operands);
}

}  // namespace ridgeline
