#pragma once

#include <cstdint>

// Vectors of the widest kind that the including file is compiled for.
//
// That file is compiled several times, so everything here is static and calls no library template:
// the linker keeps one copy of an inline function, which might be one that this CPU cannot run.
namespace ridgeline::cpu {

#if defined(__AVX512F__)
static constexpr int64_t kLanes = 16;
#elif defined(__AVX2__)
static constexpr int64_t kLanes = 8;
#else
static constexpr int64_t kLanes = 4;
#endif

using Floats = float __attribute__((vector_size(4 * kLanes)));
using Ints = int32_t __attribute__((vector_size(4 * kLanes)));
using Halves = uint16_t __attribute__((vector_size(2 * kLanes)));
using Bf16 = uint16_t;

static constexpr float kMinusInfinity = -__builtin_inff();

static inline float Widen(float value) { return value; }
static inline float Widen(Bf16 value) {
  return __builtin_bit_cast(float, static_cast<uint32_t>(value) << 16);
}

static inline void Narrow(float value, float& into) { into = value; }
static inline void Narrow(float value, Bf16& into) {
  const auto bits = __builtin_bit_cast(uint32_t, value);
  into =
      static_cast<Bf16>((bits + 0x7FFF + ((bits >> 16) & 1)) >> 16);  // To nearest, ties to even.
}

static inline Floats Load(const float* from) {
  Floats values;
  __builtin_memcpy(&values, from, sizeof values);
  return values;
}

static inline Floats Load(const Bf16* from) {
  Halves halves;
  __builtin_memcpy(&halves, from, sizeof halves);
  return __builtin_bit_cast(Floats, __builtin_convertvector(halves, Ints) << 16);
}

static inline void Store(Floats values, float* into) {
  __builtin_memcpy(into, &values, sizeof values);
}

static inline Floats Splat(float value) { return value - Floats{}; }
static inline Floats Max(Floats a, Floats b) { return a > b ? a : b; }

static inline float Sum(Floats values) {
  using Four = float __attribute__((vector_size(16)));
  Four parts[kLanes / 4];
  __builtin_memcpy(parts, &values, sizeof values);
  Four total = parts[0];
#pragma GCC unroll 4
  for (int64_t i = 1; i < kLanes / 4; ++i) total += parts[i];
  return (total[0] + total[2]) + (total[1] + total[3]);
}

// e^x for x ≤ 0, to about 2e-7. Below e^-60 it gives 0, which keeps slow subnormals out of
// products.
static inline Floats Exp(Floats x) {
  constexpr float kCutOff = -60;
  const Floats clamped = x < kCutOff ? Splat(kCutOff) : x;
  // x = n·ln 2 + r, with ln 2 in two parts so that n times the first is exact.
  const Ints n = __builtin_convertvector(clamped * 1.44269504F - 0.5F, Ints);
  const Floats whole = __builtin_convertvector(n, Floats);
  const Floats r = clamped - whole * 0.693359375F + whole * 2.12194440e-4F;
  Floats series = r * (1.0F / 720) + 1.0F / 120;
  series = series * r + 1.0F / 24;
  series = series * r + 1.0F / 6;
  series = series * r + 0.5F;
  series = series * r + 1;
  series = series * r + 1;
  return x < kCutOff ? Floats{} : series * __builtin_bit_cast(Floats, (n + 127) << 23);
}

}  // namespace ridgeline::cpu
