#pragma once

#include <array>
#include <deque>
#include <map>
#include <set>
#include <string>
#include <vector>

#include <absl/container/node_hash_map.h>
#include <absl/container/node_hash_set.h>
#include "coordinator/analysis/hardware.h"
#include "coordinator/analysis/result_row.h"
#include "coordinator/analysis/same_case.h"

namespace ridgeline {

// One result, which shares its text so that a million fit in memory. An unknown figure is NaN.
struct Observation {
  std::array<const std::vector<Cell>*, 3> parts;
  const std::vector<Cell>* same_case = nullptr;  // The first part, as CaseCells gives it.
  bool ok = false;                               // Whether it stands.
  bool has_median = false;                       // Other tools' rates are of means.
  double tokens_per_sec = 0;
  double mean_tokens_per_sec = 0;
  double latency_s = 0;
  double latency_mean_s = 0;
  double joules_per_token = 0;
};

// Results to aggregate. Beside the view's columns of case and place, they have:
//   device    the device in words
//   hardware  text that is equal for the devices of one piece of hardware
//   caveats   the flags that a reader must see, with commas between
//   variant   a number that tells the unlike models of its name apart
class Observations {
 public:
  // They keep the view's `extra` columns too.
  explicit Observations(const Columns& extra = {});
  Observations(const Observations&) = delete;

  // What Add reads.
  const Columns& columns() const { return wanted_; }
  // Aggregates are of tokens, so it passes over rows of the matmul workload.
  void Add(const ResultRow& row);

  const std::deque<Observation>& all() const { return all_; }
  Cell At(const Observation& observation, const std::string& column) const;
  // As Select, but with what CaseCells makes of a case's columns.
  std::vector<Cell> SelectCase(const Observation& observation, const Columns& columns) const;
  std::vector<Cell> Select(const Observation& observation, const Columns& columns) const;

 private:
  std::array<std::vector<std::string>, 3> part_columns_;
  absl::flat_hash_map<std::string, std::pair<size_t, size_t>> positions_;
  std::vector<std::string> wanted_;
  absl::node_hash_set<std::vector<Cell>> parts_;
  absl::node_hash_map<const std::vector<Cell>*, std::vector<Cell>> same_cases_;
  std::map<std::vector<Cell>, std::set<Cell>> digests_;  // By model and weights.
  HardwareIndex hardware_;
  NearLengths lengths_;
  std::deque<Observation> all_;
};

}  // namespace ridgeline
