#pragma once

#include <optional>
#include <vector>

#include "coordinator/analysis/result_source.h"
#include "measure/roofline.h"

namespace ridgeline {

// A measured case beside the cost model.
struct Point {
  ResultRow row;
  Work work;
  Cost cost;
  Roofs roofs;  // As its verdict used them.

  double latency_s() const { return *row.Number(col::kLatencyS); }
  double tokens_per_sec() const { return *row.Number(col::kTokensPerSec); }
  double roof_fraction() const { return *row.Number(col::kRoofFraction); }
  // Of `roofs`, which are the best that the device ever gave.
  double share_of_best() const {
    return roof_fraction() * row.Number(col::kCeilingShare).value_or(1);
  }
};

// How much longer a case took than the one with half its batch, and how much its floors grew.
struct Doubling {
  int64_t batch_size = 0;  // The larger.
  double measured = 0;
  double modelled = 0;
  // Both verdicts blame the hardware. Under `software`, time need not follow the floors.
  bool hardware_bound = false;

  // Within 25%.
  bool agrees() const;
};

// Cases that differ only in batch size, from the smallest.
struct Series {
  std::vector<Point> points;
  // The smallest batch at which compute sets more of the floors' sum than the other two ceilings
  // together, up to 4,096. From the model, so it need not be a batch that was measured.
  std::optional<int64_t> compute_from_batch;
  // The point from which throughput stays within 10% of the best, unless that is the last.
  std::optional<size_t> levels_off_at;
  std::vector<Doubling> doublings;

  const Point& fastest() const;
};

struct ProfiledCase {
  ResultRow row;
  std::vector<v1::OperatorProfile> operators;
};

// What limits one phase of one setup on one device.
struct Explanation {
  Ceilings ceilings;                // Those of its newest result.
  std::vector<std::string> places;  // As its ledger has them.
  std::vector<Series> series;
  // Of its cases with the least and the most work, if they have one.
  std::vector<ProfiledCase> profiles;

  std::vector<const Point*> points() const;
  const Point& smallest() const;
  const Point& largest() const;
};

// Uses the newest result of each case, of those that have a verdict and are not of serving.
absl::StatusOr<std::vector<Explanation>> ExplainRows(const Rows& rows,
                                                     const ProvenanceSource& provenance);

// Of the others, those that have a roof from elsewhere or say why they have none, by device.
std::vector<Rows> RowsWithoutOwnCeilings(const Rows& rows);

// As in Series, for the work at any batch.
std::optional<int64_t> ComputeFromBatch(Work work, const CostModel& model,
                                        const Ceilings& ceilings);

// The part of a split model that sets most of a case's floor.
struct SplitLimit {
  int64_t place = 0;
  double share = 0;  // Of the floor.
  std::string_view roof;
  double speedup_if_moved = 1;  // To the case's own device.
};

SplitLimit LimitOfSplit(const Point& point);

// How many times as fast a case would be with a better ceiling, at the same share of its roof.
struct Remedies {
  double twice_the_compute = 1;
  double twice_the_bandwidth = 1;
  double half_the_launch_cost = 1;
};

Remedies RemediesFor(const Point& point);

}  // namespace ridgeline
