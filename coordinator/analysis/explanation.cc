#include "coordinator/analysis/explanation.h"

#include <cmath>
#include <ranges>
#include <set>

#include "common/rpc/conversions.h"
#include "common/system/status.h"
#include "coordinator/analysis/same_case.h"
#include "model/error.h"

namespace ridgeline {
namespace {

const auto kByFlops = [](const Point* point) { return point->cost.flops(); };

Rows NewestWithVerdicts(const Rows& rows) {
  Rows judged;
  std::ranges::copy_if(rows, std::back_inserter(judged), [](const ResultRow& row) {
    return row.has_own_ceilings() && !row.phase().needs_server;
  });
  Rows newest;
  const auto key_of = [](const ResultRow& row) {
    return std::tuple(CaseOf(row), row.At(col::kAgent), row.At(col::kDeviceId));
  };
  for (const Rows& repeats : GroupBy(judged, key_of)) {
    newest.push_back(std::ranges::min(repeats, IsNewer));
  }
  return newest;
}

// What the cases of one explanation share.
struct Subject {
  CostModel model;
  const Ceilings& ceilings;
  const ProvenanceSource& provenance;
  Ceilings measured;  // Whatever the run.

  Floors FloorsAt(const Work& work) const {
    const Cost cost = model.At(work);
    return FloorsOf(cost, RoofsFor(ceilings, cost));
  }
};

Point PointOf(const ResultRow& row, const Subject& subject) {
  const Work work = WorkOf(row);
  Point point{row, work, subject.model.At(work)};
  Ceilings ceilings = CeilingsOf(row, subject.measured);
  const Ledger& ledger = subject.model.ledger;
  if (ledger.experts > 0 || subject.model.drafting || !ledger.places.empty()) {
    const absl::StatusOr<v1::GetResultResponse> result = subject.provenance(row);
    if (!result.ok()) throw Error(Fault::kInternal, result.status().message());
    point.cost = CostAsRun(CostModelOf(result->shape(), FormatsOf(row), result->conditions()), work,
                           result->conditions());
    ceilings.elsewhere = RoofsElsewhere(result->conditions());
  }
  point.roofs = RoofsFor(ceilings, point.cost);
  point.roofs.flops_per_second = *row.Number(col::kPeakGflopsPerSec) * 1e9;
  point.roofs.bytes_per_second = *row.Number(col::kPeakGbytesPerSec) * 1e9;
  return point;
}

Series SeriesOf(Rows rows, const Subject& subject) {
  std::ranges::sort(rows, {}, [](const ResultRow& row) { return row.Count(col::kBatchSize); });
  Series series;
  for (const ResultRow& row : rows) series.points.push_back(PointOf(row, subject));
  const std::vector<Point>& points = series.points;
  series.compute_from_batch =
      ComputeFromBatch(points.front().work, subject.model, subject.ceilings);
  const double near_best = 0.9 * series.fastest().tokens_per_sec();
  for (size_t i = points.size(); i > 0 && points[i - 1].tokens_per_sec() >= near_best; --i) {
    if (i < points.size()) series.levels_off_at = i - 1;
  }
  for (const Point& larger : points) {
    const int64_t half = larger.work.batch_size / 2;
    const Point& smaller = *std::ranges::lower_bound(
        points, half, {}, [](const Point& point) { return point.work.batch_size; });
    if (larger.work.batch_size != 2 * smaller.work.batch_size) continue;
    series.doublings.push_back(
        {larger.work.batch_size, larger.latency_s() / smaller.latency_s(),
         subject.FloorsAt(larger.work).sum() / subject.FloorsAt(smaller.work).sum(),
         larger.row.Text(col::kBound) != "software" &&
             smaller.row.Text(col::kBound) != "software"});
  }
  return series;
}

absl::StatusOr<Explanation> ExplainGroup(const Rows& group, const ProvenanceSource& provenance) {
  const ResultRow newest_row = std::ranges::min(group, IsNewer);
  ASSIGN_OR_RETURN(const v1::GetResultResponse newest, provenance(newest_row));
  Explanation explanation{.ceilings = CeilingsOf(newest_row, FromProto(newest.ceilings()))};
  explanation.ceilings.elsewhere = RoofsElsewhere(newest.conditions());
  Subject subject{CostModelOf(newest.shape(), FormatsOf(newest_row), newest.conditions()),
                  explanation.ceilings, provenance, FromProto(newest.ceilings())};
  explanation.places = subject.model.ledger.places;
  subject.measured.samples.clear();  // Each point copies the rest.
  for (const Rows& rows : GroupRows(group, Without(WorkColumns(), {col::kBatchSize}))) {
    explanation.series.push_back(SeriesOf(rows, subject));
  }
  std::ranges::sort(explanation.series, {}, [](const Series& series) {
    return series.points.front().row.Select(WorkColumns());
  });

  // A sweep has profiles for all of its cases or for none, and the newest need not be the one.
  std::vector<const Point*> points = explanation.points();
  std::ranges::sort(points, {}, kByFlops);
  std::set<int64_t> unprofiled;
  for (int end = 0; end < 2; ++end) {
    std::ranges::reverse(points);
    for (; !points.empty() && std::ssize(explanation.profiles) <= end; points.pop_back()) {
      const ResultRow& row = points.back()->row;
      if (unprofiled.contains(row.Count(col::kSweepId))) continue;
      ASSIGN_OR_RETURN(const v1::GetResultResponse result, provenance(row));
      const auto& operators = result.operators();
      if (operators.empty()) {
        unprofiled.insert(row.Count(col::kSweepId));
      } else {
        explanation.profiles.push_back({row, {operators.begin(), operators.end()}});
      }
    }
  }
  return explanation;
}

}  // namespace

bool Doubling::agrees() const { return std::abs(measured / modelled - 1) <= 0.25; }

const Point& Series::fastest() const {
  return *std::ranges::max_element(points, {}, &Point::tokens_per_sec);
}

std::vector<const Point*> Explanation::points() const {
  std::vector<const Point*> all;
  for (const Series& one : series) {
    for (const Point& point : one.points) all.push_back(&point);
  }
  return all;
}

const Point& Explanation::smallest() const { return *std::ranges::min(points(), {}, kByFlops); }
const Point& Explanation::largest() const { return *std::ranges::max(points(), {}, kByFlops); }

absl::StatusOr<std::vector<Explanation>> ExplainRows(const Rows& rows,
                                                     const ProvenanceSource& provenance) {
  const Columns subject = Union({col::kDeviceId, col::kDriver, col::kEngineVersion,
                                 col::kRidgelineVersion, col::kPhase, col::kGpuShare},
                                SetupColumns());
  const Rows newest = NewestWithVerdicts(rows);
  std::vector<Explanation> explanations;
  for (const Rows& group : GroupRows(newest, subject)) {
    ASSIGN_OR_RETURN(Explanation explanation,
                     Capture([&] { return ExplainGroup(group, provenance); }));
    explanations.push_back(std::move(explanation));
  }
  return explanations;
}

std::vector<Rows> RowsWithoutOwnCeilings(const Rows& rows) {
  Rows others;
  std::ranges::copy_if(rows, std::back_inserter(others), [](const ResultRow& row) {
    return !row.has_own_ceilings() &&
           (row.Number(col::kRoofFraction) || !row.Text(col::kCostNote).empty());
  });
  return GroupBy(others, DeviceOf);
}

std::optional<int64_t> ComputeFromBatch(Work work, const CostModel& model,
                                        const Ceilings& ceilings) {
  // Compute's share grows with the batch, except for a step down where a cache overflows. So it
  // doubles the batch, and searches only the last interval.
  const auto is_below = [&](int64_t batch) {
    work.batch_size = batch;
    const Cost cost = model.At(work);
    const Floors floors = FloorsOf(cost, RoofsFor(ceilings, cost));
    return floors.compute <= floors.sum() / 2;
  };
  for (int64_t batch = 1; batch <= 4096; batch *= 2) {
    if (is_below(batch)) continue;
    return *std::ranges::partition_point(std::views::iota(batch / 2 + 1, batch + 1), is_below);
  }
  return std::nullopt;
}

SplitLimit LimitOfSplit(const Point& point) {
  const double whole = FloorsOf(point.cost, point.roofs).sum();
  SplitLimit limit;
  for (int64_t place = 0; place <= std::ssize(point.roofs.elsewhere); ++place) {
    Cost part = point.cost;
    std::erase_if(part.operators, [&](const OperatorCost& op) { return op.place != place; });
    const double floor_s = FloorsOf(part, point.roofs).sum();
    if (floor_s <= limit.share * whole) continue;
    Roofs moved = point.roofs;
    if (place > 0) moved.elsewhere[place - 1] = point.roofs;
    limit = {place, floor_s / whole, Judge(part, point.roofs, floor_s).roof,
             whole / FloorsOf(point.cost, moved).sum()};
  }
  return limit;
}

Remedies RemediesFor(const Point& point) {
  const auto speedup = [&](double Roofs::* ceiling, double factor) {
    const Roofs better = Scaled(point.roofs, ceiling, factor);
    return FloorsOf(point.cost, point.roofs).sum() / FloorsOf(point.cost, better).sum();
  };
  return {speedup(&Roofs::flops_per_second, 2), speedup(&Roofs::bytes_per_second, 2),
          speedup(&Roofs::launch_seconds, 0.5)};
}

}  // namespace ridgeline
