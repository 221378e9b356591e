#include "coordinator/analysis/row_flags.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_split.h>

#include "common/text/text.h"
#include "coordinator/analysis/typical_ceilings.h"

namespace ridgeline {

bool Stands(const ResultRow& row) {
  return row.ok() && !row.HasFlag(kFailedSinceFlag) &&
         100 * row.Count(col::kFailedRequests) <= row.Count(col::kSamples);
}

std::set<std::string> CaveatsOf(const ResultRow& row) {
  // These are usual, or bear only on the verdict.
  static const std::set<std::string_view> minor = {
      "mean-only",   kMeanLengthsFlag,   "with-ramps",       "power-capped",
      "apart",       "no-tokenizer",     "unchecked",        "ceilings-contended",
      kUnsteadyFlag, kWindowUnknownFlag, kVulkanCeilingsFlag};
  std::set<std::string> flags = absl::StrSplit(row.Text(col::kFlags), ',', absl::SkipEmpty());
  std::erase_if(flags, [](const std::string& flag) { return minor.contains(flag); });
  if (row.Count(col::kFailedRequests) > 0) flags.insert(kFailedRequestsFlag);
  return flags;
}

std::string Breakage(const ResultRow& row) {
  if (row.Text(col::kStatus) == "failed") return "failed";
  if (row.Text(col::kStatus) == "timeout") return "timed out";
  const int64_t failed = row.Count(col::kFailedRequests);
  return row.ok() && failed > 0 ? absl::StrCat("had ", Counted(failed, "request"), " fail") : "";
}

}  // namespace ridgeline
