#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

namespace ridgeline {

// How a file stores numbers.
enum class Encoding { kF32, kF16, kBf16 };

int64_t EncodedBytes(Encoding encoding, int64_t numbers);

// `bytes` holds as many numbers as `into` has room for.
void Decode(Encoding encoding, std::span<const std::byte> bytes, std::span<float> into);

}  // namespace ridgeline
