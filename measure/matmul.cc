#include "measure/matmul.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <numeric>

#include "model/error.h"
#include "model/names.h"
#include "model/split_mix.h"

namespace ridgeline {
namespace {

// The first `rows` rows and as many columns as `vector` has.
std::vector<double> Times(std::span<const float> matrix, int64_t rows,
                          const std::vector<double>& vector) {
  std::vector<double> product(rows);
  for (int64_t row = 0; row < rows; ++row) {
    product[row] =
        std::transform_reduce(vector.begin(), vector.end(), &matrix[row * kMatmulSize], 0.0);
  }
  return product;
}

}  // namespace

std::string_view Name(MatmulKernel kernel) {
  return kMatmulKernelNames.at(static_cast<size_t>(kernel));
}

MatmulKernel ParseMatmulKernel(std::string_view name) {
  return ParseName<MatmulKernel>(kMatmulKernelNames, name, "matmul kernel");
}

Workgroup WorkgroupFor(const MatmulCase& c, int64_t warp_size, int64_t most_threads) {
  constexpr int64_t kUsualThreads = 256;
  const int64_t most =
      std::bit_floor<uint32_t>(std::min(most_threads, kMatmulBlock * kMatmulBlock));
  if (c.warps != 0 && !std::has_single_bit(static_cast<uint64_t>(c.warps)))
    throw Error(Fault::kInvalid, "warps must be a power of two");
  if (c.warps < 0 || c.warps > most / warp_size) {
    throw Error(Fault::kUnsupported, "a workgroup here holds ", most / warp_size, " warps of ",
                warp_size, " lanes, not ", c.warps, "; lower `warps`");
  }
  const auto threads =
      static_cast<uint32_t>(c.warps > 0 ? c.warps * warp_size : std::min(kUsualThreads, most));
  const uint32_t rows = 1U << (std::countr_zero(threads) / 2);
  return {threads / rows, rows};
}

Operands MatmulOperands() {
  SplitMix random(0);
  Operands operands;
  for (std::vector<float>* matrix : {&operands.left, &operands.right}) {
    matrix->resize(kMatmulSize * kMatmulSize);
    std::ranges::generate(*matrix, [&] { return random.NextSigned(); });
  }
  return operands;
}

double ProductError(const Operands& operands, const Slice& slice, std::span<const float> result) {
  SplitMix random(1);
  std::vector<double> signs(slice.columns);
  std::ranges::generate(signs, [&] { return random.NextSigned() < 0 ? -1 : 1; });
  const std::vector<double> expected =
      Times(operands.left, slice.rows, Times(operands.right, kMatmulSize, signs));
  const std::vector<double> actual = Times(result, slice.rows, signs);
  double error = 0;
  double size = 0;
  for (int64_t row = 0; row < slice.rows; ++row) {
    error += std::pow(actual[row] - expected[row], 2);
    size += std::pow(expected[row], 2);
  }
  return std::sqrt(error / size);
}

}  // namespace ridgeline
