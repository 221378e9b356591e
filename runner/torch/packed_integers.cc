#include "runner/torch/packed_integers.h"

#include <ATen/ops/cat.h>
#include <ATen/ops/empty.h>

#include <algorithm>
#include <cmath>

#include "model/parallel.h"
#include "runner/torch/nibble_products.h"

namespace ridgeline {
namespace {

// Fills a NibbleMatrix on the host.
class Nibbles {
 public:
  explicit Nibbles(const NibbleMatrix& matrix)
      : pairs_(matrix.pairs),
        pair_data_(matrix.pairs.data_ptr<uint8_t>()),
        scale_data_(matrix.scales.data_ptr<float>()) {}

  using Group = std::array<uint8_t, kGroupNumbers>;
  void Set(int64_t row, int64_t group, const Group& nibbles, float scale, float offset) {
    uint8_t* const pairs = pair_data_ + row * pairs_.size(1) + group * kGroupNumbers / 2;
    for (size_t i = 0; i < nibbles.size(); i += 2) pairs[i / 2] = nibbles[i] << 4 | nibbles[i + 1];
    std::ranges::copy(std::array{scale, offset}, scale_data_ + 2 * (group * pairs_.size(0) + row));
  }

 private:
  at::Tensor pairs_;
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

Linear PackRun(const EncodedRows& run, int64_t in, at::Device device, NibbleProducts& products) {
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
  const NibbleMatrix matrix(rows, in, is_wide);
  Nibbles nibbles(matrix);
  InParallel(rows, 10.0 * rows * in, [&](int64_t begin, int64_t end) {
    std::vector<float> values(in);
    for (int64_t row = begin; row < end; ++row) {
      const auto blocks = std::span(run.bytes).subspan(row * row_bytes, row_bytes);
      if (is_wide) {
        Decode(run.encoding, blocks, values);
        SplitEightBits(values, row, matrix.padded_rows, nibbles);
      } else {
        KeepFourBits(format, blocks.data(), in, row, nibbles);
      }
    }
  });
  return products.For(matrix);
}

}  // namespace

Packer IntegerPacker(at::Device device) {
  const auto pack = [device,
                     on_device = std::make_shared<NibbleProducts>(device)](const HostLinear& host) {
    Linear linear{.in = host.in, .epilogue = host.epilogue};
    if (host.bias.defined()) linear.bias = host.bias.to(device, at::kBFloat16);
    std::vector<Linear> runs;
    for (const EncodedRows& run : host.encoded) {
      linear.out += runs.emplace_back(PackRun(run, host.in, device, *on_device)).out;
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
