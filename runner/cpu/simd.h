#pragma once

#include <immintrin.h>

#include <cstdint>
#include <utility>

#include "runner/cpu/kernels.h"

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
enum class Bf16 : uint16_t {};
enum class Fp16 : uint16_t {};

static constexpr int64_t kCacheLine = 64;

static constexpr float kMinusInfinity = -__builtin_inff();

// Calls `kernel` with a value of the type that `number` names.
template <typename Kernel>
static auto WithType(Number number, const Kernel& kernel) {
  return number == Number::kFp32   ? kernel(float{})
         : number == Number::kFp16 ? kernel(Fp16{})
                                   : kernel(Bf16{});
}

template <typename Vector>
static Vector LoadAs(const void* from) {
  Vector values;
  __builtin_memcpy(&values, from, sizeof values);
  return values;
}

static inline Floats Load(const float* from) { return LoadAs<Floats>(from); }
static inline void Store(Floats values, float* into) {
  __builtin_memcpy(into, &values, sizeof values);
}

static inline Floats Load(const Bf16* from) {
  return __builtin_bit_cast(Floats, __builtin_convertvector(LoadAs<Halves>(from), Ints) << 16);
}

// To nearest, ties to even.
static inline void Store(Floats values, Bf16* into) {
  const auto bits = __builtin_bit_cast(Ints, values);
  const Ints rounded = values == values ? bits + 0x7FFF + ((bits >> 16) & 1)
                                        : bits;  // NOLINT(misc-redundant-expression): NaN.
  const auto halves = __builtin_convertvector(rounded >> 16, Halves);
  __builtin_memcpy(into, &halves, sizeof halves);
}

// The compiler makes slow code of these conversions unless it is told the instruction.
#if defined(__AVX512F__)

// The masked forms, since GCC warns of an undefined operand inside the others.
static constexpr __mmask16 kAllLanes = 0xFFFF;

static inline Floats Load(const Fp16* from) {
  return _mm512_maskz_cvtph_ps(kAllLanes, LoadAs<__m256i>(from));
}
static inline Halves ToFp16(Floats values) {
  return __builtin_bit_cast(Halves,
                            _mm512_maskz_cvtps_ph(kAllLanes, values, _MM_FROUND_TO_NEAREST_INT));
}
static inline Floats Load(const int8_t* from) {
  return _mm512_maskz_cvtepi32_ps(kAllLanes,
                                  _mm512_maskz_cvtepi8_epi32(kAllLanes, LoadAs<__m128i>(from)));
}

#elif defined(__AVX2__)

static inline Floats Load(const Fp16* from) { return _mm256_cvtph_ps(LoadAs<__m128i>(from)); }
static inline Halves ToFp16(Floats values) {
  return __builtin_bit_cast(Halves, _mm256_cvtps_ph(values, _MM_FROUND_TO_NEAREST_INT));
}
static inline Floats Load(const int8_t* from) {
  return _mm256_cvtepi32_ps(_mm256_cvtepi8_epi32(_mm_loadu_si64(from)));
}

#else

using Fp16s = _Float16 __attribute__((vector_size(2 * kLanes)));
using Bytes = int8_t __attribute__((vector_size(kLanes)));

static inline Floats Load(const Fp16* from) {
  return __builtin_convertvector(LoadAs<Fp16s>(from), Floats);
}
static inline Halves ToFp16(Floats values) {
  return __builtin_bit_cast(Halves, __builtin_convertvector(values, Fp16s));
}
static inline Floats Load(const int8_t* from) {
  return __builtin_convertvector(LoadAs<Bytes>(from), Floats);
}

#endif

static inline void Store(Floats values, Fp16* into) {
  const Halves halves = ToFp16(values);
  __builtin_memcpy(into, &halves, sizeof halves);
}

// Both touch only the first `count` numbers. The other lanes load as 0.
template <typename T>
static Floats Load(const T* from, int64_t count) {
  if (count >= kLanes) [[likely]]
    return Load(from);
  T part[kLanes] = {};
  __builtin_memcpy(part, from, count * sizeof(T));
  return Load(part);
}

template <typename T>
static void Store(Floats values, T* into, int64_t count) {
  if (count >= kLanes) [[likely]]
    return Store(values, into);
  T part[kLanes];
  Store(values, part);
  __builtin_memcpy(into, part, count * sizeof(T));
}

// Pads `into` with zeros to a whole vector.
template <typename T>
static void WidenRow(const T* from, int64_t count, float* into) {
  for (int64_t i = 0; i < count; i += kLanes) Store(Load(from + i, count - i), into + i);
}

static inline int64_t Least(int64_t a, int64_t b) { return a < b ? a : b; }
static inline const char* Least(const char* a, const char* b) { return a < b ? a : b; }
static inline int64_t Most(int64_t a, int64_t b) { return a > b ? a : b; }
static inline int64_t RoundUp(int64_t value, int64_t step) {
  return (value + step - 1) / step * step;
}

// The lanes of `a` and `b` by turns, from `kFirst` on.
template <int64_t kFirst, size_t... kLane>
[[gnu::always_inline]] static inline Floats Woven(Floats a, Floats b,
                                                  std::index_sequence<kLane...> /*lanes*/) {
  return __builtin_shufflevector(a, b, (kFirst + kLane / 2 + kLane % 2 * kLanes)...);
}

// Swaps rows and columns, by as many perfect shuffles as an index has bits.
[[gnu::always_inline]] static inline void Transpose(Floats (&rows)[kLanes]) {
  constexpr std::make_index_sequence<kLanes> kEachLane;
#pragma GCC unroll 4
  for (int64_t bit = 1; bit < kLanes; bit *= 2) {
    Floats woven[kLanes];
#pragma GCC unroll 8
    for (int64_t i = 0; i < kLanes / 2; ++i) {
      woven[2 * i] = Woven<0>(rows[i], rows[i + kLanes / 2], kEachLane);
      woven[2 * i + 1] = Woven<kLanes / 2>(rows[i], rows[i + kLanes / 2], kEachLane);
    }
#pragma GCC unroll 16
    for (int64_t i = 0; i < kLanes; ++i) rows[i] = woven[i];
  }
}

// Lane i of the result is the sum of all lanes of rows[i]. It overwrites them.
[[gnu::always_inline]] static inline Floats SumEach(Floats (&rows)[kLanes]) {
  constexpr std::make_index_sequence<kLanes> kEachLane;
#pragma GCC unroll 4
  for (int64_t half = kLanes / 2; half > 0; half /= 2) {
#pragma GCC unroll 8
    for (int64_t i = 0; i < half; ++i) {
      rows[i] = Woven<0>(rows[i], rows[i + half], kEachLane) +
                Woven<kLanes / 2>(rows[i], rows[i + half], kEachLane);
    }
  }
  return rows[0];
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

static inline float Largest(Floats values) {
  float largest = values[0];
  for (int64_t lane = 1; lane < kLanes; ++lane)
    largest = values[lane] > largest ? values[lane] : largest;
  return largest;
}

// e^x for x ≤ 0, to about 2e-7. Below e^-60 it is 0, which keeps slow subnormals out of products.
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

static inline Floats TimesSigmoid(Floats x, Floats of) {
  const Floats decay = Exp(of > 0 ? -of : of);
  return x * (of > 0 ? Splat(1) : decay) / (1 + decay);
}

// One stretch of a gated product, of which the result has room for `count` more.
template <typename From, typename T>
static void GateStretch(const From* stretch, T* result, int64_t count) {
  for (int64_t i = 0; i < Least(count, kGateWidth); i += kLanes) {
    const Floats gate = Load(stretch + i);
    Store(TimesSigmoid(gate * Load(stretch + kGateWidth + i), gate), result + i, count - i);
  }
}

}  // namespace ridgeline::cpu
