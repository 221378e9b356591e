#include "coordinator/analysis/failures.h"

#include <absl/strings/str_cat.h>

#include <algorithm>

#include "common/text/text.h"

namespace ridgeline {
std::string Breakage(const ResultRow& row) {
  if (row.Text(col::kStatus) == "failed") return "failed";
  if (row.Text(col::kStatus) == "timeout") return "timed out";
  const int64_t failed = row.Count(col::kFailedRequests);
  return row.ok() && failed > 0 ? absl::StrCat("had ", Counted(failed, "request"), " fail") : "";
}

}  // namespace ridgeline
