#include "runner/torch/cpu/packing.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "measure/quantization.h"
#include "runner/torch/cpu/huge_pages.h"

namespace ridgeline::cpu {
namespace {

static_assert(kGroupDepth == kInt8Group);

using Group = std::array<std::array<float, kPanelWidth>, kGroupDepth>;

template <typename T>
void WriteAs(const Group& group, void* into) {
  auto* next = static_cast<T*>(into);
  for (const auto& row : group) next = std::ranges::copy(row, next).out;
}

void WritePairs(const Group& group, void* into) {
  auto* const pairs = static_cast<at::BFloat16*>(into);
  for (int64_t k = 0; k < kGroupDepth; ++k) {
    for (int64_t column = 0; column < kPanelWidth; ++column)
      pairs[2 * (k / 2 * kPanelWidth + column) + k % 2] = group[k][column];
  }
}

// Each output's weights are scaled so that the largest is ±127.
void WriteQuantized(const Group& group, void* into) {
  auto* const scales = static_cast<at::Half*>(into);
  auto* const steps = reinterpret_cast<int8_t*>(scales + kPanelWidth);
  for (int64_t column = 0; column < kPanelWidth; ++column) {
    float largest = 0;
    for (const auto& row : group) largest = std::max(largest, std::abs(row[column]));
    scales[column] = largest / 127;
    const float scale = scales[column];
    for (int64_t k = 0; k < kGroupDepth && scale > 0; ++k) {
      steps[k * kPanelWidth + column] =
          static_cast<int8_t>(std::lrint(std::clamp(group[k][column] / scale, -127.0F, 127.0F)));
    }
  }
}

}  // namespace

at::Tensor Pack(const at::Tensor& weight, Packing packing) {
  const auto values = weight.accessor<float, 2>();
  const int64_t in = weight.size(0);
  const int64_t out = weight.size(1);
  const int64_t groups = (in + kGroupDepth - 1) / kGroupDepth;
  const int64_t panels = (out + kPanelWidth - 1) / kPanelWidth;
  const int64_t group_bytes = kGroupBytes[static_cast<int>(packing)];
  const at::Tensor packed = AllocateResident({panels, groups * group_bytes}, at::kByte);
  auto* const data = packed.data_ptr<uint8_t>();
  const auto write = packing == Packing::kInt8        ? WriteQuantized
                     : packing == Packing::kFp16      ? WriteAs<at::Half>
                     : packing == Packing::kBf16Pairs ? WritePairs
                                                      : WriteAs<float>;
#pragma omp parallel for schedule(static)
  for (int64_t index = 0; index < panels * groups; ++index) {
    const int64_t first_in = index % groups * kGroupDepth;
    const int64_t first_out = index / groups * kPanelWidth;
    Group group{};
    for (int64_t k = 0; k < std::min(kGroupDepth, in - first_in); ++k) {
      for (int64_t column = 0; column < std::min(kPanelWidth, out - first_out); ++column) {
        group[k][column] = values[first_in + k][first_out + column];
      }
    }
    write(group, data + index * group_bytes);
  }
  return packed;
}

}  // namespace ridgeline::cpu
