#pragma once

#include <cstdint>

namespace ridgeline {

// The SplitMix64 generator. Unlike the standard distributions, it gives the same numbers with every
// compiler and library.
class SplitMix {
 public:
  // As it would be after `skipped` numbers.
  explicit SplitMix(uint64_t seed, uint64_t skipped = 0) : state_(seed + skipped * kStep) {}

  uint64_t Next() {
    state_ += kStep;
    uint64_t bits = state_;
    bits = (bits ^ (bits >> 30)) * 0xBF58476D1CE4E5B9;
    bits = (bits ^ (bits >> 27)) * 0x94D049BB133111EB;
    return bits ^ (bits >> 31);
  }

  // In [-1, 1).
  float NextSigned() { return static_cast<float>(Next() >> 40) * 0x1p-23F - 1; }

 private:
  static constexpr uint64_t kStep = 0x9E3779B97F4A7C15;

  uint64_t state_;
};

}  // namespace ridgeline
