#include "runner/torch/packed_integers.h"

#include <ATen/ops/_convert_weight_to_int4pack.h>
#include <ATen/ops/_convert_weight_to_int4pack_for_cpu.h>
#include <ATen/ops/_weight_int4pack_mm.h>
#include <ATen/ops/_weight_int4pack_mm_for_cpu.h>
#include <ATen/ops/cat.h>
#include <ATen/ops/empty.h>
#include <ATen/ops/zeros.h>

#include <algorithm>
#include <cmath>

#include "model/parallel.h"

namespace ridgeline {
namespace {

// A weight is (its nibble − 8) × its group's scale + its group's offset.
class Nibbles {
 public:
  Nibbles(int64_t rows, int64_t in)
      : pairs_(
            at::zeros({(rows + kRowsAtOnce - 1) / kRowsAtOnce * kRowsAtOnce, in / 2}, at::kByte)),
        scales_(at::zeros({in / kGroupNumbers, pairs_.size(0), 2})),
        pair_data_(pairs_.data_ptr<uint8_t>()),
        scale_data_(scales_.data_ptr<float>()) {}

  using Group = std::array<uint8_t, kGroupNumbers>;
  void Set(int64_t row, int64_t group, const Group& nibbles, float scale, float offset) {
    uint8_t* const pairs = pair_data_ + row * pairs_.size(1) + group * kGroupNumbers / 2;
    for (size_t i = 0; i < nibbles.size(); i += 2) pairs[i / 2] = nibbles[i] << 4 | nibbles[i + 1];
    std::ranges::copy(std::array{scale, offset}, scale_data_ + 2 * (group * pairs_.size(0) + row));
  }

  // Its product has some more outputs than there are rows.
  Linear On(at::Device device) const {
    const int64_t in = 2 * pairs_.size(1);
    const int64_t inner_tiles = in % 128 == 0 ? 8 : in % 64 == 0 ? 4 : 2;
    const at::Tensor scales = scales_.to(device, at::kBFloat16);
    const auto one_each = [&] {
      const at::Tensor pairs = pairs_.to(at::kInt).unsqueeze(2);
      return at::cat({pairs.div(16, "floor"), pairs.remainder(16)}, 2).flatten(1);
    };
    const at::Tensor packed = device.is_cpu()
                                  ? at::_convert_weight_to_int4pack_for_cpu(one_each(), inner_tiles)
                                  : at::_convert_weight_to_int4pack(pairs_.to(device), inner_tiles);
    const auto multiply =
        device.is_cpu() ? at::_weight_int4pack_mm_for_cpu : at::_weight_int4pack_mm;
    return {.product =
                [=](const at::Tensor& x) {
                  return multiply(x.contiguous(), packed, kGroupNumbers, scales);
                },
            .packed_bytes = static_cast<int64_t>(packed.nbytes() + scales.nbytes())};
  }

 private:
  static constexpr int64_t kRowsAtOnce = 64;

  at::Tensor pairs_;   // [rows, in / 2]
  at::Tensor scales_;  // [groups, rows, 2]
  uint8_t* pair_data_;
  float* scale_data_;
};

float FromFp16(uint16_t bits) { return at::Half(bits, at::Half::from_bits()); }

void KeepFourBits(const BlockFormat& format, const std::byte* blocks, int64_t in, int64_t row,
                  Nibbles& nibbles) {
  for (int64_t group = 0; group < in / kGroupNumbers; ++group) {
    const SmallIntegers small = GroupAt(format, blocks, group);
    const float scale = FromFp16(small.scale) * small.factors[0];
    nibbles.Set(row, group, small.steps, scale,
                scale * (8 - format.zero) + FromFp16(small.offset) * small.offset_factor);
  }
}

// The low nibbles go `rows` below the high ones.
void SplitEightBits(std::span<const float> values, int64_t row, int64_t rows, Nibbles& nibbles) {
  for (int64_t group = 0; group < std::ssize(values) / kGroupNumbers; ++group) {
    const auto numbers = values.subspan(group * kGroupNumbers, kGroupNumbers);
    const float scale =
        std::abs(std::ranges::max(numbers, {}, [](float x) { return std::abs(x); })) / 127;
    Nibbles::Group high;
    Nibbles::Group low;
    for (size_t i = 0; i < numbers.size(); ++i) {
      const int64_t step = 128 + (scale > 0 ? std::lrint(numbers[i] / scale) : 0);
      high[i] = step / 16;
      low[i] = step % 16;
    }
    nibbles.Set(row, group, high, 16 * scale, 0);
    nibbles.Set(rows + row, group, low, scale, 8 * scale);
  }
}

Linear PackRun(const EncodedRows& run, int64_t in, at::Device device) {
  const BlockFormat& format = FormatOf(run.encoding);
  const int64_t row_bytes = EncodedBytes(run.encoding, in);
  const int64_t rows = std::ssize(run.bytes) / row_bytes;
  if (!format.quantized()) {
    const at::Tensor values = at::empty({rows, in});
    Decode(run.encoding, run.bytes, std::span(values.data_ptr<float>(), values.numel()));
    const at::Tensor weight = values.to(device, at::kBFloat16).t();
    return {.out = rows,
            .product = [weight](const at::Tensor& x) { return x.mm(weight); },
            .packed_bytes = static_cast<int64_t>(weight.nbytes())};
  }
  const bool is_wide = format.bits > 4;
  Nibbles nibbles(is_wide ? 2 * rows : rows, in);
  InParallel(rows, 10.0 * rows * in, [&](int64_t begin, int64_t end) {
    std::vector<float> values(in);
    for (int64_t row = begin; row < end; ++row) {
      const auto blocks = std::span(run.bytes).subspan(row * row_bytes, row_bytes);
      if (is_wide) {
        Decode(run.encoding, blocks, values);
        SplitEightBits(values, row, rows, nibbles);
      } else {
        KeepFourBits(format, blocks.data(), in, row, nibbles);
      }
    }
  });
  Linear linear = nibbles.On(device);
  linear.out = rows;
  linear.product = [padded = linear.product, rows, is_wide](const at::Tensor& x) {
    const at::Tensor all = padded(x);
    const at::Tensor first = all.narrow(1, 0, rows);
    return is_wide ? first.add(all.narrow(1, rows, rows)) : first.contiguous();
  };
  return linear;
}

}  // namespace

Packer IntegerPacker(at::Device device) {
  const auto pack = [device](const HostLinear& host) {
    Linear linear{.in = host.in, .epilogue = host.epilogue};
    if (host.bias.defined()) linear.bias = host.bias.to(device, at::kBFloat16);
    std::vector<Linear> runs;
    for (const EncodedRows& run : host.encoded) {
      linear.out += runs.emplace_back(PackRun(run, host.in, device)).out;
      linear.packed_bytes += runs.back().packed_bytes;
    }
    linear.product = [runs](const at::Tensor& x) {
      std::vector<at::Tensor> products(runs.size());
      std::ranges::transform(runs, products.begin(),
                             [&](const Linear& run) { return run.product(x); });
      return products.size() == 1 ? products.front() : at::cat(products, 1);
    };
    return linear;
  };
  return {pack, /*takes_encodings=*/true};
}

}  // namespace ridgeline
