#include "coordinator/analysis/row_flags.h"

#include <absl/strings/str_split.h>

#include "coordinator/analysis/typical_ceilings.h"

namespace ridgeline {

bool Stands(const ResultRow& row) {
  return row.ok() && !row.HasFlag(kFailedSinceFlag) &&
         100 * row.Count(col::kFailedRequests) <= row.Count(col::kSamples);
}

std::set<std::string> CaveatsOf(const ResultRow& row) {
  // These are usual, or bear only on the verdict.
  static const std::set<std::string_view> minor = {
      "mean-only",    kMeanLengthsFlag, "with-ramps",         "power-capped", "apart",
      "no-tokenizer", "unchecked",      "ceilings-contended", kUnsteadyFlag,  kVulkanCeilingsFlag};
  std::set<std::string> flags = absl::StrSplit(row.Text(col::kFlags), ',', absl::SkipEmpty());
  std::erase_if(flags, [](const std::string& flag) { return minor.contains(flag); });
  if (row.Count(col::kFailedRequests) > 0) flags.insert(kFailedRequestsFlag);
  return flags;
}

}  // namespace ridgeline
