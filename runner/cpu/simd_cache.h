#pragma once

#include "runner/cpu/simd.h"

// One head's keys or values, in any way that they are stored.
namespace ridgeline::cpu {

struct StoredRows {
  Number number;
  const char* first;
  int64_t stride;  // In bytes, as the next.
  int64_t bytes;
  int64_t width;
  int64_t count;  // Prefetches stop at the last of them.
};

// Writes `count` rows from the `first`, each padded with zeros to a whole vector.
static inline void WidenRows(const StoredRows& rows, int64_t first, int64_t count, float* into,
                             int64_t into_stride) {
  constexpr int64_t kRowsAhead = 16;  // Rows may be pages apart, where hardware does not look.
  const auto for_each_row = [&](const auto& widen) {
    const char* row = rows.first + first * rows.stride;
    for (int64_t i = 0; i < count; ++i, row += rows.stride, into += into_stride) {
      const int64_t fetched = first + i + kRowsAhead < rows.count ? rows.bytes : 0;
      for (int64_t line = 0; line < fetched; line += kCacheLine)
        __builtin_prefetch(row + kRowsAhead * rows.stride + line);
      widen(row);
    }
  };
  const int64_t width = rows.width;
  if (rows.number != Number::kScaledBytes) {
    return WithType(rows.number, [&]<typename T>(T) {
      for_each_row(
          [&](const char* row) { WidenRow(reinterpret_cast<const T*>(row), width, into); });
    });
  }
  for_each_row([&](const char* row) {
    for (int64_t i = 0; i < width; i += kLanes) {
      const float scale = LoadAs<_Float16>(row + width + 2 * (i / kGroupDepth));
      Store(Load(reinterpret_cast<const int8_t*>(row) + i) * scale, into + i);
    }
  });
}

// Each group is scaled so that its largest number is ±127.
template <typename T>
static void RoundToScaledBytes(const T* from, int64_t width, char* into) {
  using Int8s = int8_t __attribute__((vector_size(kLanes)));
  for (int64_t first = 0; first < width; first += kGroupDepth) {
    Floats peaks = {};
    for (int64_t i = first; i < first + kGroupDepth; i += kLanes)
      peaks = Max(peaks, Max(Load(from + i), -Load(from + i)));
    const float largest = Largest(peaks);
    const auto scale = static_cast<_Float16>(largest / 127);
    __builtin_memcpy(into + width + 2 * (first / kGroupDepth), &scale, sizeof scale);
    for (int64_t i = first; i < first + kGroupDepth; i += kLanes) {
      const Floats steps = Load(from + i) * (largest > 1e-30F ? 127 / largest : 0);
      const Int8s bytes = __builtin_convertvector(
          __builtin_convertvector(steps + (steps < 0 ? Splat(-0.5F) : Splat(0.5F)), Ints), Int8s);
      __builtin_memcpy(into + i, &bytes, sizeof bytes);
    }
  }
}

template <typename T>
static void StoreRow(const T* from, int64_t width, Number number, char* into) {
  if (number == Number::kScaledBytes) return RoundToScaledBytes(from, width, into);
  WithType(number, [&]<typename Stored>(Stored) {
    for (int64_t i = 0; i < width; i += kLanes)
      Store(Load(from + i, width - i), reinterpret_cast<Stored*>(into) + i, width - i);
  });
}

}  // namespace ridgeline::cpu
