// Kernels that make one pass along memory. See simd.h for why it uses no library code.
#include "runner/cpu/simd.h"
#include "runner/cpu/simd_kernels.h"

namespace ridgeline::cpu::RIDGELINE_ISA {
namespace {

// 0, 1, 2 and so on.
Ints LaneNumbers() {
  Ints numbers = {};
#pragma GCC unroll 16
  for (int32_t lane = 0; lane < kLanes; ++lane) numbers[lane] = lane;
  return numbers;
}

// `values` in the first `count` lanes, and `rest` in the others.
Floats FirstLanes(Floats values, int64_t count, float rest) {
  return count >= kLanes                               ? values
         : LaneNumbers() < static_cast<int32_t>(count) ? values
                                                       : Splat(rest);
}

constexpr int64_t kReadUnroll = 8;
constexpr int64_t kVectorsAhead = 2048 / sizeof(Floats);

// Reads each stream from `begin` to `end`, which count vectors.
template <bool kPrefetches>
[[gnu::always_inline]] inline void ReadStretch(const Floats* vectors,
                                               const int64_t (&offsets)[kReadUnroll], int64_t begin,
                                               int64_t end, int64_t step) {
  for (int64_t at = begin; at < end; at += step) {
#pragma GCC unroll 8
    for (const int64_t offset : offsets) {
      if (kPrefetches) __builtin_prefetch(vectors + at + offset + kVectorsAhead);
      // Volatile, so that it needs no arithmetic to keep it from being optimized away.
      [[maybe_unused]] const Floats read =
          static_cast<const volatile Floats*>(vectors)[at + offset];
    }
  }
}

template <bool kPrefetches>
void ReadAs(const Reading& share) {
  const auto* const vectors = static_cast<const Floats*>(share.buffer);
  const int64_t length = share.bytes / 4 / kLanes / share.streams;
  const int64_t step = kReadUnroll / share.streams;
  int64_t offsets[kReadUnroll];
  for (int64_t i = 0; i < kReadUnroll; ++i) offsets[i] = i / step * length + i % step;
  const int64_t prefetching = kPrefetches ? Most(length - kVectorsAhead, 0) : 0;
  for (int64_t repeat = 0; repeat < share.repeats; ++repeat) {
    ReadStretch<true>(vectors, offsets, 0, prefetching, step);
    ReadStretch<false>(vectors, offsets, prefetching, length, step);
  }
}

// An RMS norm if `shift` is null. `result` may be `x`.
template <typename T>
void NormalizeAs(const T* x, int64_t width, const float* scale, const float* shift, float epsilon,
                 T* result) {
  Floats sums = {};
  for (int64_t i = 0; i < width && shift != nullptr; i += kLanes) sums += Load(x + i, width - i);
  const float mean = Sum(sums) / static_cast<float>(width);
  Floats squares = {};
  for (int64_t i = 0; i < width; i += kLanes) {
    const Floats centred = FirstLanes(Load(x + i, width - i) - mean, width - i, 0);
    squares += centred * centred;
  }
  const float factor = 1 / __builtin_sqrtf(Sum(squares) / static_cast<float>(width) + epsilon);
  for (int64_t i = 0; i < width; i += kLanes) {
    const int64_t left = width - i;
    Store((Load(x + i, left) - mean) * factor * Load(scale + i, left) +
              (shift != nullptr ? Load(shift + i, left) : Floats{}),
          result + i, left);
  }
}

}  // namespace

void NormalizeRow(const Normalization& normalization, int64_t row) {
  WithType(normalization.number, [&]<typename T>(T) {
    const int64_t width = normalization.width;
    NormalizeAs(static_cast<const T*>(normalization.x) + row * width, width, normalization.scale,
                normalization.shift, normalization.epsilon,
                static_cast<T*>(normalization.result) + row * width);
  });
}

void RotateRow(const Rotation& rotation, int64_t row) {
  WithType(rotation.number, [&]<typename T>(T) {
    const int64_t width = rotation.head_width;
    const int64_t pairs = width / 2;
    const float* const angles = rotation.angles + row % rotation.count * width;
    T* x = static_cast<T*>(rotation.qkv) + row * (rotation.heads + 2 * rotation.kv_heads) * width;
    for (int64_t head = 0; head < rotation.heads + rotation.kv_heads; ++head, x += width) {
      const float* const scale = head < rotation.heads ? rotation.query_scale : rotation.key_scale;
      if (scale != nullptr) NormalizeAs(x, width, scale, nullptr, rotation.epsilon, x);
      for (int64_t i = 0; i < pairs; i += kLanes) {
        const int64_t left = pairs - i;
        const Floats first = Load(x + i, left);
        const Floats second = Load(x + pairs + i, left);
        const Floats cosines = Load(angles + i, left);
        const Floats sines = Load(angles + pairs + i, left);
        Store(first * cosines - second * sines, x + i, left);
        Store(second * cosines + first * sines, x + pairs + i, left);
      }
    }
  });
}

void GateRow(const Gating& gating, int64_t row) {
  WithType(gating.number, [&]<typename T>(T) {
    const T* const product =
        static_cast<const T*>(gating.product) + row * 2 * RoundUp(gating.width, kGateWidth);
    for (int64_t i = 0; i < gating.width; i += kGateWidth)
      GateStretch(product + 2 * i, static_cast<T*>(gating.result) + row * gating.width + i,
                  gating.width - i);
  });
}

void MixRow(const Mixing& mixing, int64_t row) {
  WithType(mixing.number, [&]<typename T>(T) {
    T* const result = static_cast<T*>(mixing.result) + row * mixing.width;
    for (int64_t i = 0; i < mixing.width; i += kLanes) {
      const int64_t left = mixing.width - i;
      Floats sum = Load(result + i, left);
      for (int64_t part = row * mixing.each; part < (row + 1) * mixing.each; ++part) {
        sum += mixing.shares[part] *
               Load(static_cast<const T*>(mixing.parts) + mixing.places[part] * mixing.width + i,
                    left);
      }
      Store(sum, result + i, left);
    }
  });
}

int64_t ArgmaxRow(const Choice& choice, int64_t row) {
  return WithType(choice.number, [&]<typename T>(T) {
    const T* const logits = static_cast<const T*>(choice.logits) + row * choice.vocab;
    Floats largest = Splat(kMinusInfinity);
    Ints tokens = {};  // At which each lane met its largest.
    for (int64_t start = 0; start < choice.vocab; start += kLanes) {
      const int64_t left = choice.vocab - start;
      const Floats values = FirstLanes(Load(logits + start, left), left, kMinusInfinity);
      tokens = values > largest ? static_cast<int32_t>(start) + LaneNumbers() : tokens;
      largest = Max(values, largest);
    }
    int64_t best = 0;
    for (int64_t lane = 1; lane < kLanes; ++lane) {
      if (largest[lane] > largest[best] ||
          (largest[lane] == largest[best] && tokens[lane] < tokens[best]))
        best = lane;
    }
    return tokens[best];
  });
}

void Read(const Reading& share) { (share.prefetches ? ReadAs<true> : ReadAs<false>)(share); }

}  // namespace ridgeline::cpu::RIDGELINE_ISA
