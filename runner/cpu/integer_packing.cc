#include "runner/cpu/integer_packing.h"

#include <array>
#include <bit>
#include <cstring>

namespace ridgeline::cpu {
namespace {

static_assert(kGroupDepth == kGroupNumbers);

void WritePlanes(const SmallIntegers& group, int bits, char* into) {
  const auto steps = std::bit_cast<std::array<uint32_t, kStepsInGroup>>(group.steps);
  std::array<uint32_t, kStepsInGroup> planes{};
  if (bits == 8) planes = steps;
  for (int step = 0; step < kStepsInGroup && bits < 8; ++step) {
    planes[step % 4] |= (steps[step] & 0x0F0F0F0F) << step / 4 * 4;
    const int bit = step * (bits - 4);
    planes[4 + bit / 8] |= (steps[step] >> 4 & 0x0F0F0F0F) << bit % 8;
  }
  for (int plane = 0; plane < bits; ++plane)
    std::memcpy(into + plane * kPlaneBytes, &planes[plane], 4);
}

void PackOutput(const BlockFormat& format, const std::byte* row, int64_t in, int64_t column,
                char* next) {
  const IntegerLayout layout = IntegerLayoutOf(format);
  for (int64_t index = 0; index < in / kGroupDepth; ++index, next += layout.group_bytes) {
    const SmallIntegers group = GroupAt(format, row, index);
    if (!format.has_factors() || index % 8 == 0) {
      std::memcpy(next + 2 * column, &group.scale, 2);
      if (format.has_offsets()) std::memcpy(next + 2 * (kPanelWidth + column), &group.offset, 2);
      next += layout.shared_bytes;
    }
    if (format.has_factors()) {
      next[column] = group.factors[0];
      next[kPanelWidth + column] = format.has_offsets() ? group.offset_factor : group.factors[1];
    }
    WritePlanes(group, format.bits, next + layout.header_bytes + 4 * column);
  }
}

}  // namespace

int64_t IntegerPanelBytes(Encoding encoding, int64_t in) {
  const IntegerLayout layout = IntegerLayoutOf(FormatOf(encoding));
  return in / kGroupDepth * (layout.group_bytes + layout.shared_bytes / 8);
}

int64_t PackedOutputs(int64_t outputs, bool gated) {
  return gated ? (outputs / 2 + kGateWidth - 1) / kGateWidth * kPanelWidth : outputs;
}

void PackIntegers(const EncodedRows& rows, int64_t in, bool gated, char* into) {
  const int64_t row_bytes = EncodedBytes(rows.encoding, in);
  const int64_t outputs = std::ssize(rows.bytes) / row_bytes;
  const int64_t panel_bytes = IntegerPanelBytes(rows.encoding, in);
#pragma omp parallel for schedule(static, kPanelWidth)
  for (int64_t place = 0; place < PackedOutputs(outputs, gated); ++place) {
    const int64_t panel = place / kPanelWidth;
    const int64_t column = place % kPanelWidth;
    const int64_t gate = panel * kGateWidth + column % kGateWidth;
    if (gated && gate >= outputs / 2) continue;
    const int64_t row = gated ? column / kGateWidth * outputs / 2 + gate : place;
    PackOutput(FormatOf(rows.encoding), &rows.bytes[row * row_bytes], in, column,
               into + panel * panel_bytes);
  }
}

}  // namespace ridgeline::cpu
