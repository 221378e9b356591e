#pragma once

#include "coordinator/analysis/result_source.h"
#include "coordinator/analysis/same_case.h"

// Failures that came after a case's good results, which then no longer say what the device does.
namespace ridgeline {

// The newest failure, timeout or skip of each case on each device.
absl::StatusOr<Rows> NewestFailures(const ResultSource& source, const v1::ResultFilter& filter);

class Setbacks {
 public:
  // It keeps those of the rows that are `ok` and do not stand, or that failed.
  explicit Setbacks(const Rows& rows);

  // What a row needs to be marked.
  static Columns columns();

  // The row, flagged `failed-since` if it is `ok` and one of those is newer.
  ResultRow Marked(const ResultRow& row) const;

 private:
  absl::flat_hash_map<std::pair<CaseKey, DeviceKey>, Rows> by_case_;
};

}  // namespace ridgeline
