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

}  // namespace

int64_t EncodedBytes(Encoding encoding, int64_t numbers) {
  switch (encoding) {
    case Encoding::kF32:
      return 4 * numbers;
    case Encoding::kF16:
    case Encoding::kBf16:
      break;
  }
  return 2 * numbers;
}

void Decode(Encoding encoding, std::span<const std::byte> bytes, std::span<float> into) {
  switch (encoding) {
    case Encoding::kF32:
      std::memcpy(into.data(), bytes.data(), into.size_bytes());
      return;
    case Encoding::kF16:
      return DecodeHalves<FromFp16>(bytes, into);
    case Encoding::kBf16:
      return DecodeHalves<FromBf16>(bytes, into);
  }
}

}  // namespace ridgeline
