#include "runner/torch/nibble_products.h"

#include <ATen/ops/_convert_weight_to_int4pack.h>
#include <ATen/ops/_convert_weight_to_int4pack_for_cpu.h>
#include <ATen/ops/_weight_int4pack_mm.h>
#include <ATen/ops/_weight_int4pack_mm_for_cpu.h>
#include <ATen/ops/addcmul.h>
#include <ATen/ops/arange.h>
#include <ATen/ops/cat.h>
#include <ATen/ops/mm.h>
#include <ATen/ops/mul.h>
#include <ATen/ops/zeros.h>

#include <algorithm>

namespace ridgeline {
namespace {

constexpr int64_t kBandRows = NibbleMatrix::kRowsAtOnce;

// Gives [bands, bytes]. ATen's layouts differ by device, but each keeps that many rows together.
at::Tensor InBands(const at::Tensor& packed, int64_t in) {
  return packed.view(-1).view(at::kByte).view({-1, kBandRows * in / 2});
}

at::Tensor NibblesOfBands(const at::Tensor& bands) {
  return at::cat({bands.bitwise_and(15), bands.bitwise_right_shift(4)}, 1);
}

struct PackedMatrix {
  at::Tensor packed;
  at::Tensor scales;
  at::Tensor order;  // Where NibblesOfBands has each weight of a band.
  int64_t rows = 0;
  int64_t padded_rows = 0;
  bool is_wide = false;

  at::Tensor MultiplyPacked(const at::Tensor& x) const {
    const auto multiply = x.is_cpu() ? at::_weight_int4pack_mm_for_cpu : at::_weight_int4pack_mm;
    const at::Tensor all = multiply(x.contiguous(), packed, kGroupNumbers, scales);
    const at::Tensor first = all.narrow(1, 0, rows);
    return is_wide ? first.add(all.narrow(1, padded_rows, rows)) : first.contiguous();
  }

  // A piece at a time, so that the widened weights take little memory.
  at::Tensor MultiplyWidened(const at::Tensor& x) const {
    constexpr int64_t kWeightsAtOnce = 1 << 25;
    const int64_t step = std::max<int64_t>(kWeightsAtOnce / order.size(0), 1) * kBandRows;
    at::Tensor result = x.new_empty({x.size(0), rows});
    for (int64_t first = 0; first < rows; first += step) {
      at::Tensor part = result.slice(1, first, first + step);
      const at::Tensor weights = Widened(first, std::min(step, padded_rows - first), x.size(1));
      at::mm_out(part, x, weights.narrow(0, 0, part.size(1)).t());
    }
    return result;
  }

  at::Tensor Widened(int64_t first, int64_t count, int64_t in) const {
    const auto nibbles = [&](int64_t row) {
      return NibblesOfBands(InBands(packed, in).narrow(0, row / kBandRows, count / kBandRows))
          .index_select(1, order)
          .view({count, -1, kGroupNumbers});
    };
    const auto of_groups = [&](int64_t row, int64_t which) {
      return scales.narrow(1, row, count).narrow(2, which, 1).transpose(0, 1);
    };
    at::Tensor weights = scales.new_empty({count, in / kGroupNumbers, kGroupNumbers});
    if (is_wide) {
      const at::Tensor steps = nibbles(padded_rows + first).add_(nibbles(first), 16);
      at::mul_out(weights, steps.bitwise_xor_(128).view(at::kChar),
                  of_groups(padded_rows + first, 0));
    } else {
      at::addcmul_out(weights, of_groups(first, 1), nibbles(first).view(at::kChar).sub_(8),
                      of_groups(first, 0));
    }
    return weights.view({count, in});
  }
};

}  // namespace

NibbleMatrix::NibbleMatrix(int64_t rows, int64_t in, bool is_wide, at::Device device)
    : rows(rows),
      padded_rows((rows + kRowsAtOnce - 1) / kRowsAtOnce * kRowsAtOnce),
      is_wide(is_wide),
      pairs(at::zeros({(is_wide ? 2 : 1) * padded_rows, in / 2},
                      at::TensorOptions(device).dtype(at::kByte))),
      scales(at::zeros({in / kGroupNumbers, pairs.size(0), 2}, at::TensorOptions(device))) {}

at::Tensor NibbleProducts::Pack(const at::Tensor& pairs) const {
  const int64_t in = 2 * pairs.size(1);
  const int64_t inner_tiles = in % 128 == 0 ? 8 : in % 64 == 0 ? 4 : 2;
  if (!device_.is_cpu()) return at::_convert_weight_to_int4pack(pairs.to(device_), inner_tiles);
  const at::Tensor both = pairs.to(at::kInt).unsqueeze(2);
  return at::_convert_weight_to_int4pack_for_cpu(
      at::cat({both.bitwise_right_shift(4), both.bitwise_and(15)}, 2).flatten(1), inner_tiles);
}

// The layout is found by packing each weight's own place, four bits of it at a time.
at::Tensor NibbleProducts::OrderFor(int64_t in) {
  at::Tensor& order = orders_[in];
  if (order.defined()) return order;
  const at::Tensor places = at::arange(kBandRows * in).view({kBandRows, -1, 2});
  const at::Tensor found = at::zeros({places.numel()}, places.options().device(device_));
  for (int64_t shift = 0; (places.numel() - 1) >> shift > 0; shift += 4) {
    const at::Tensor digits = places.bitwise_right_shift(shift).bitwise_and(15);
    const at::Tensor pairs = digits.select(2, 1).add(digits.select(2, 0), 16).to(at::kByte);
    found.add_(NibblesOfBands(InBands(Pack(pairs), in)).view(-1), int64_t{1} << shift);
  }
  return order = found.argsort().to(at::kInt);
}

Linear NibbleProducts::For(const NibbleMatrix& matrix) {
  const PackedMatrix held{Pack(matrix.pairs),
                          matrix.scales.to(device_, at::kBFloat16),
                          OrderFor(2 * matrix.pairs.size(1)),
                          matrix.rows,
                          matrix.padded_rows,
                          matrix.is_wide};
  const auto product = [held](const at::Tensor& x) {
    return x.size(0) < kRowsToDequantize ? held.MultiplyPacked(x) : held.MultiplyWidened(x);
  };
  return {.out = matrix.rows,
          .product = product,
          .packed_bytes = static_cast<int64_t>(held.packed.nbytes() + held.scales.nbytes())};
}

}  // namespace ridgeline
