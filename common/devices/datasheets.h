#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

namespace ridgeline {

// A device's published peaks, from datasheets.csv. Rates are dense, and for one second.
struct Datasheet {
  std::string name;                   // As its driver has it.
  std::vector<std::string> patterns;  // For its other names.
  std::string vendor;
  std::string generation;  // Devices of one have the same kernels, and peaks in the same ratios.
  bool is_discrete = false;
  // Both are absent where its buyer chooses the memory.
  std::optional<double> memory_bytes;
  std::optional<double> bytes_per_second;
  std::optional<double> fp32_flops;
  double fp16_flops = 0;  // With sums in fp32.
  double fp16_sums_flops = 0;
  double int8_ops = 0;

  // Of the fastest arithmetic that an engine may use for a result's precision.
  double PeakFor(std::string_view precision) const;
};

std::span<const Datasheet> Datasheets();

// By a name as any driver gives it. Null if there is none.
const Datasheet* FindDatasheet(const std::string& device_name);

}  // namespace ridgeline
