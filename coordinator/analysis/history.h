#pragma once

#include <absl/container/flat_hash_map.h>
#include <absl/status/statusor.h>

#include <string>
#include <vector>

#include "coordinator/analysis/changes.h"
#include "coordinator/analysis/result_source.h"

namespace ridgeline {

inline constexpr double kHistoryMargin = 0.02;

struct LastingChange {
  ResultRow first;  // Of the new level.
  // The change came between these two.
  ResultRow before;
  ResultRow after;
  Change change;
  std::vector<std::string> also_changed;  // As OtherDifferences words them.
};

// Gathers good results into a series for each case on each device, and finds where those change.
class Histories {
 public:
  // Of a longer series, only the newest count.
  static constexpr size_t kLongestSeries = 1000;

  // What Add reads of a row.
  static const Columns& columns();

  void Add(const ResultRow& row);
  // With another figure than its latency.
  void Add(const ResultRow& row, double logarithm);

  int64_t size() const { return std::ssize(series_); }
  // How many series are too short to show a change.
  int64_t CountShort() const;

  // The oldest first. It reads the rows around each change from `source`.
  absl::StatusOr<std::vector<LastingChange>> Changes(double margin, const ResultSource& source,
                                                     const ProvenanceSource& provenance);

 private:
  struct Entry {
    std::string measured_at;
    int64_t result_id = 0;
    double logarithm = 0;
  };

  absl::flat_hash_map<std::vector<Cell>, std::vector<Entry>> series_;
};

// Whether the case became slower by more than `limit`, and still is.
bool FailsLimit(const LastingChange& lasting, double limit);

}  // namespace ridgeline
