#pragma once

#include <cstdint>
#include <span>

#include "runner/cpu/kernels.h"

// Products of GGUF's blocks with activations that are rounded to 8 bits, a group at a time.
//
// The weights keep their values and very nearly their size. A panel's group holds, for each of its
// outputs, the scales of SmallIntegers and then planes of the integers themselves:
//
// - With factors: two rows of them, which are both halves', or the scale's and the offset's. Before
//   every eighth group come fp16 scales, and any fp16 offsets.
// - Without factors: fp16 scales, and any fp16 offsets.
// - Then planes of [output][4 bytes], one for each bit that an integer has.
//
// A step is four neighbouring inputs, which one instruction multiplies. With 8 bits, plane s is
// step s. Otherwise plane s has the low nibbles of steps s and s + 4, and the planes from 4 on have
// each step's higher bits, in order from their lowest.
namespace ridgeline::cpu {

inline constexpr int64_t kPlaneBytes = 4 * kPanelWidth;
inline constexpr int64_t kStepsInGroup = kGroupDepth / 4;
// The most rows that go through a panel at once. Their sums stay in the first-level cache.
inline constexpr int64_t kMaxIntegerRows = 64;

struct IntegerLayout {
  int64_t shared_bytes;  // Before every eighth group.
  int64_t header_bytes;  // Of each group, before its planes.
  int64_t group_bytes;
};

constexpr IntegerLayout IntegerLayoutOf(const BlockFormat& format) {
  const int64_t scales = (format.has_offsets() ? 4 : 2) * kPanelWidth;
  const int64_t header = format.has_factors() ? 2 * kPanelWidth : scales;
  return {format.has_factors() ? scales : 0, header, header + format.bits * kPlaneBytes};
}

// The single-threaded parts, for one instruction set.
struct IntegerKernels {
  const char* name;
  // Of one row's group, once it is rounded.
  int64_t (*rounded_bytes)(Encoding encoding);
  // Writes each group of a row, `stride` bytes after the last.
  void (*round_row)(Encoding encoding, const float* x, int64_t in, char* into, int64_t stride);
  // `rounded` is [group][rows].
  void (*multiply_panel)(const Product& product, const char* rounded, int64_t panel,
                         int64_t first_row, int64_t rows);
};

// The fastest that this CPU has, within ATEN_CPU_CAPABILITY and ONEDNN_MAX_CPU_ISA. It needs AVX2.
const IntegerKernels& FastestIntegerKernels();

// Shares the threads among all of the products, whose weights are kIntegers.
void MultiplyIntegers(std::span<const Product> products,
                      const IntegerKernels& kernels = FastestIntegerKernels());

}  // namespace ridgeline::cpu
