#pragma once

#include <absl/container/flat_hash_map.h>
#include <absl/status/statusor.h>

#include <string>
#include <vector>

#include "coordinator/analysis/changes.h"
#include "coordinator/analysis/result_source.h"
#include "coordinator/analysis/same_case.h"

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

using LastingChanges = std::vector<LastingChange>;

struct LastingSlowdown {
  ResultRow newest;
  ResultRow before;  // The last of the faster level.
  Slowdown slowdown;
  bool disturbed = false;  // Each result of the slower level was, with no pin to cancel that.
};

// Gathers good results into a series for each case on each device, and finds where those change.
class Histories {
 public:
  // Of a longer series, only the newest count.
  static constexpr size_t kLongestSeries = 1000;

  // What Add reads of a row.
  static const Columns& columns();

  // Each returns false for a row that it leaves out, since that has no figure.
  bool Add(const ResultRow& row);
  // With the logarithm of its latency over its pin's. Another pin starts another series.
  bool Add(const ResultRow& row, const ResultRow& pin, double logarithm);

  int64_t size() const { return std::ssize(series_); }
  // How many series are too short to show a change.
  int64_t CountShort() const;
  // How many end in a value that is over `limit` above those just before it, lasting or not.
  int64_t CountEndingSlow(double limit);

  // The oldest first. It reads the rows around each change from `source`.
  absl::StatusOr<std::vector<LastingChange>> Changes(double margin, const ResultSource& source,
                                                     const ProvenanceSource& provenance);

  // Of the series that end more than `limit` above an earlier level, the worst first.
  absl::StatusOr<std::vector<LastingSlowdown>> Slowdowns(double margin, double limit,
                                                         const ResultSource& source);

 private:
  struct Entry {
    std::string measured_at;
    int64_t result_id = 0;
    double logarithm = 0;
    bool disturbed = false;
  };

  bool AddEntry(std::vector<Cell> basis, const ResultRow& row, double logarithm, bool disturbed);
  // Puts the entries in time order, drops the oldest of too many, and gives the others' logarithms.
  static std::vector<double> Arrange(std::vector<Entry>& entries);

  // The last part is what else must be equal for figures to follow each other, such as the pin.
  absl::flat_hash_map<std::tuple<CaseKey, DeviceKey, std::vector<Cell>>, std::vector<Entry>>
      series_;
};

}  // namespace ridgeline
