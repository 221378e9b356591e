#include "model/formats/encodings.h"

#include <bit>
#include <cstring>

namespace ridgeline {
namespace {

static_assert(std::endian::native == std::endian::little);

float FromBf16(uint32_t bits) { return std::bit_cast<float>(bits << 16); }

float FromFp16(uint32_t bits) {
  const uint32_t size = bits & 0x7FFF;
  const float value = size < 0x400     ? static_cast<float>(size) * 0x1p-24F
                      : size >= 0x7C00 ? std::bit_cast<float>(size << 13 | 0x7F800000)
                                       : std::bit_cast<float>((size << 13) + (112 << 23));
  return (bits & 0x8000) != 0 ? -value : value;
}

template <float (*kWiden)(uint32_t)>
void DecodeHalves(std::span<const std::byte> bytes, std::span<float> into) {
  for (size_t i = 0; i < into.size(); ++i) {
    uint16_t bits = 0;
    std::memcpy(&bits, &bytes[2 * i], sizeof bits);
    into[i] = kWiden(bits);
  }
}

uint16_t HalfAt(const uint8_t* bytes) { return bytes[0] | bytes[1] << 8; }

// The scale, any offset, any 32 fifth bits, and then the numbers. The low nibbles come first.
void UnpackSmallBlock(const BlockFormat& format, const uint8_t* block, SmallIntegers& group) {
  group.scale = HalfAt(block);
  if (format.bits == 8) {
    for (int i = 0; i < 32; ++i) group.steps[i] = block[2 + i] ^ 0x80;
    return;
  }
  if (format.has_offsets()) group.offset = HalfAt(block + 2);
  const uint8_t* const nibbles = block + format.bytes - 16;
  for (int i = 0; i < 16; ++i) {
    group.steps[i] = nibbles[i] & 15;
    group.steps[16 + i] = nibbles[i] >> 4;
  }
  for (int i = 0; i < 32 && format.bits == 5; ++i)
    group.steps[i] |= (nibbles[i / 8 - 4] >> i % 8 & 1) << 4;
}

// The scale, the offset's negative, sixteen factors of 6 bits, any fifth bits, and the nibbles,
// which neighbouring groups share bytes of.
void UnpackFactoredBlock(const BlockFormat& format, const uint8_t* block, int64_t index,
                         SmallIntegers& group) {
  group.scale = HalfAt(block);
  group.offset = HalfAt(block + 2) ^ 0x8000;
  const auto factor = [&](int64_t kind) {
    const uint8_t first = block[4 + 4 * kind + index % 4];
    return static_cast<int8_t>(index < 4 ? first & 63
                                         : (first >> 6) << 4 | (block[8 + index] >> 4 * kind & 15));
  };
  group.factors.fill(factor(0));
  group.offset_factor = factor(1);
  const uint8_t* const nibbles = block + format.bytes - 128 + index / 2 * 32;
  for (int i = 0; i < 32; ++i) group.steps[i] = nibbles[i] >> index % 2 * 4 & 15;
  for (int i = 0; i < 32 && format.bits == 5; ++i)
    group.steps[i] |= (block[16 + i] >> index & 1) << 4;
}

// The nibbles and the pairs of high bits, each for two runs of four groups; 16 factors; the scale.
void UnpackSixBitBlock(const uint8_t* block, int64_t index, SmallIntegers& group) {
  const int64_t within = index % 4;
  const uint8_t* const nibbles = block + index / 4 * 64 + within % 2 * 32;
  const uint8_t* const pairs = block + 128 + index / 4 * 32;
  for (int i = 0; i < 32; ++i)
    group.steps[i] = (nibbles[i] >> within / 2 * 4 & 15) | (pairs[i] >> 2 * within & 3) << 4;
  std::memcpy(group.factors.data(), block + 192 + 2 * index, 2);
  group.scale = HalfAt(block + 208);
}

}  // namespace

SmallIntegers GroupAt(const BlockFormat& format, const std::byte* blocks, int64_t group) {
  const auto* const block = reinterpret_cast<const uint8_t*>(blocks) +
                            (format.has_factors() ? group / 8 : group) * format.bytes;
  SmallIntegers unpacked;
  if (!format.has_factors()) {
    UnpackSmallBlock(format, block, unpacked);
  } else if (format.has_offsets()) {
    UnpackFactoredBlock(format, block, group % 8, unpacked);
  } else {
    UnpackSixBitBlock(block, group % 8, unpacked);
  }
  return unpacked;
}

void Decode(Encoding encoding, std::span<const std::byte> bytes, std::span<float> into) {
  if (encoding == Encoding::kF16) return DecodeHalves<FromFp16>(bytes, into);
  if (encoding == Encoding::kBf16) return DecodeHalves<FromBf16>(bytes, into);
  if (encoding == Encoding::kF32) {
    std::memcpy(into.data(), bytes.data(), into.size_bytes());
    return;
  }
  const BlockFormat& format = FormatOf(encoding);
  for (int64_t index = 0; index < std::ssize(into) / kGroupNumbers; ++index) {
    const SmallIntegers group = GroupAt(format, bytes.data(), index);
    const float offset = FromFp16(group.offset) * static_cast<float>(group.offset_factor);
    for (int half = 0; half < 2; ++half) {
      const float scale = FromFp16(group.scale) * static_cast<float>(group.factors[half]);
      for (int i = 16 * half; i < 16 * half + 16; ++i)
        into[index * kGroupNumbers + i] =
            scale * static_cast<float>(group.steps[i] - format.zero) + offset;
    }
  }
}

}  // namespace ridgeline
