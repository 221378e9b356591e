#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>

namespace ridgeline {

// How a file stores numbers. The values are GGUF's.
enum class Encoding {
  kF32 = 0,
  kF16 = 1,
  kQ4_0 = 2,
  kQ4_1 = 3,
  kQ5_0 = 6,
  kQ5_1 = 7,
  kQ8_0 = 8,
  kQ4K = 12,
  kQ5K = 13,
  kQ6K = 14,
  kBf16 = 30,
};

// A row is whole blocks. A quantized block is one or eight groups of this many small integers.
inline constexpr int64_t kGroupNumbers = 32;

struct BlockFormat {
  Encoding encoding;
  std::string_view name;
  int64_t numbers;
  int64_t bytes;
  int bits = 0;  // Of each small integer. 0 for floating point.
  int zero = 0;  // The integer that stands for 0, where groups have no offset.

  constexpr bool quantized() const { return bits > 0; }
  constexpr bool has_offsets() const { return quantized() && zero == 0; }
  constexpr bool has_factors() const { return numbers > kGroupNumbers; }
};

inline constexpr std::array<BlockFormat, 11> kBlockFormats = {{
    {Encoding::kF32, "F32", 1, 4},
    {Encoding::kF16, "F16", 1, 2},
    {Encoding::kBf16, "BF16", 1, 2},
    {Encoding::kQ4_0, "Q4_0", 32, 18, 4, 8},
    {Encoding::kQ4_1, "Q4_1", 32, 20, 4},
    {Encoding::kQ5_0, "Q5_0", 32, 22, 5, 16},
    {Encoding::kQ5_1, "Q5_1", 32, 24, 5},
    {Encoding::kQ8_0, "Q8_0", 32, 34, 8, 128},
    {Encoding::kQ4K, "Q4_K", 256, 144, 4},
    {Encoding::kQ5K, "Q5_K", 256, 176, 5},
    {Encoding::kQ6K, "Q6_K", 256, 210, 6, 32},
}};

constexpr const BlockFormat& FormatOf(Encoding encoding) {
  size_t index = 0;
  while (kBlockFormats.at(index).encoding != encoding) ++index;
  return kBlockFormats[index];
}

// `numbers` is whole blocks.
constexpr int64_t EncodedBytes(Encoding encoding, int64_t numbers) {
  return numbers / FormatOf(encoding).numbers * FormatOf(encoding).bytes;
}

// A group of any quantized encoding. Its number i is
//   scale × factors[i / 16] × (steps[i] − zero) + offset × offset_factor.
struct SmallIntegers {
  std::array<uint8_t, kGroupNumbers> steps{};
  uint16_t scale = 0;  // Both in fp16, and the same throughout a block.
  uint16_t offset = 0;
  std::array<int8_t, 2> factors = {1, 1};
  int8_t offset_factor = 1;
};

SmallIntegers GroupAt(const BlockFormat& format, const std::byte* blocks, int64_t group);

// `bytes` holds as many numbers as `into` has room for.
void Decode(Encoding encoding, std::span<const std::byte> bytes, std::span<float> into);

}  // namespace ridgeline
