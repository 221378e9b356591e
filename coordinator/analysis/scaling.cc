#include "coordinator/analysis/scaling.h"

#include <cmath>

#include "measure/work_cost.h"
#include "model/families/family.h"

namespace ridgeline {
namespace {

// Figures within this factor count as the same.
constexpr double kAlike = 1.25;

// The fewest tokens from which throughput is within 5% of its mean over at least twice as many, and
// is alike at every larger size. `rows` go from the fewest tokens.
std::optional<int64_t> LevelsOffFrom(const Rows& rows) {
  std::optional<int64_t> fewest;
  double sum = 0;
  double lowest = INFINITY;
  double highest = 0;
  for (auto row = rows.rbegin(); row != rows.rend();) {
    const int64_t size = TokensInPass(*row);
    const auto first = row;
    double own = 0;
    for (; row != rows.rend() && TokensInPass(*row) == size; ++row)
      own += row->Number(col::kTokensPerSec).value_or(NAN);
    sum += own;
    own /= static_cast<double>(row - first);
    lowest = std::min(lowest, own);
    highest = std::max(highest, own);
    const double level = sum / static_cast<double>(row - rows.rbegin());
    if (2 * size <= TokensInPass(rows.back()) && own >= 0.95 * level && highest < kAlike * level &&
        level < kAlike * lowest)
      fewest = size;
  }
  return fewest;
}

// Over the same sizes for every model that reaches them, so that their figures can be compared.
void FindPlateaus(ScalingStudy& study) {
  int64_t common = 0;
  for (const ScalingSeries& series : study.series)
    common = std::max(common, LevelsOffFrom(series.rows).value_or(0));
  for (ScalingSeries& series : study.series) {
    const std::optional<int64_t> own = LevelsOffFrom(series.rows);
    if (!own) continue;
    const int64_t from = 2 * common <= TokensInPass(series.rows.back()) ? common : *own;
    const double gflops = MeanOf(series.rows, col::kGflopsPerSec, from);
    series.plateau = {from, MeanOf(series.rows, col::kTokensPerSec, from),
                      std::isnan(gflops) ? std::nullopt : std::optional(gflops)};
  }
}

// Their median, if nearly all of them are alike.
std::optional<double> CommonValue(const std::vector<double>& values) {
  if (std::ranges::any_of(values, [](double value) { return std::isnan(value); }))
    return std::nullopt;
  return Quantile(values, 0.9) / Quantile(values, 0.1) < kAlike ? std::optional(Median(values))
                                                                : std::nullopt;
}

// Whether the time follows the bytes, while the FLOP/s do not stay the same.
bool FindMemoryLimit(ScalingStudy& study) {
  std::vector<double> weights;
  std::vector<double> traffic;
  std::vector<double> gflops;
  for (const ScalingSeries& series : study.series) {
    for (const ResultRow& row : series.rows) {
      weights.push_back(WeightGbytesPerSec(row));
      traffic.push_back(row.Number(col::kGbytesPerSec).value_or(NAN));
      gflops.push_back(row.Number(col::kGflopsPerSec).value_or(NAN));
    }
  }
  const std::optional<double> bandwidth =
      CommonValue(traffic) ? CommonValue(traffic) : CommonValue(weights);
  const auto [least, most] = std::ranges::minmax(gflops);
  if (!bandwidth || !(most / least >= 2)) return false;
  study.fits = "memory";
  study.gbytes_per_sec = *bandwidth;
  study.gflops_per_sec = {least, most};
  return true;
}

void FindComputeLimit(ScalingStudy& study) {
  std::vector<double> gflops;
  for (const ScalingSeries& series : study.series) {
    // Only rows whose FLOPs are known have a plateau in GFLOP/s.
    if (!series.plateau || !series.plateau->gflops_per_sec) return;
    gflops.push_back(*series.plateau->gflops_per_sec);
  }
  // In decode the KV cache's traffic grows with the batch too, and would look the same.
  if (study.series.front().rows.front().phase().times_steps) return;
  const auto [least, most] = std::ranges::minmax(gflops);
  study.gflops_per_sec = {least, most};
  if (most / least < kAlike) study.fits = "compute";
}

ScalingStudy StudyOf(const Rows& rows) {
  ScalingStudy study;
  for (Rows& model : GroupRows(rows, {col::kModel, col::kSweepId})) {
    std::ranges::stable_sort(model, {}, TokensInPass);
    study.series.push_back({std::move(model)});
  }
  FindPlateaus(study);
  if (!FindMemoryLimit(study)) FindComputeLimit(study);
  return study;
}

}  // namespace

int64_t ContextOf(const ResultRow& row) {
  return row.Count(row.phase().times_steps ? col::kSequenceLength : col::kCachedTokens);
}
double MeanOf(const Rows& rows, const Column& column, int64_t from_tokens) {
  double sum = 0;
  double count = 0;
  for (const ResultRow& row : rows) {
    if (TokensInPass(row) < from_tokens) continue;
    sum += row.Number(column).value_or(NAN);
    ++count;
  }
  return sum / count;
}

double WeightGbytesPerSec(const ResultRow& row) {
  const NamedModel* model = FindNamedModel(row.Text(col::kModel));
  if (model == nullptr || !row.Number(col::kBytes)) return NAN;
  const std::string precision = row.Text(col::kPrecision);
  if (std::ranges::count(kPrecisionNames, precision) == 0) return NAN;
  return MatrixBytes(model->shape, ParsePrecision(precision)) /
         row.Number(col::kLatencyS).value_or(NAN) / 1e9;
}

std::vector<ScalingStudy> StudyScaling(const Rows& rows) {
  Rows imported;
  std::ranges::copy_if(rows, std::back_inserter(imported), [](const ResultRow& row) {
    return row.ok() && !row.own() && !row.phase().needs_server && !row.Number(col::kRoofFraction);
  });
  std::vector<ScalingStudy> studies;
  const Columns columns = Union({col::kSource, col::kDeviceName, col::kBackend, col::kPhase},
                                Without(SetupColumns(), {col::kModel}));
  const auto key_of = [&](const ResultRow& row) {
    return std::pair(row.Select(columns), ContextOf(row));
  };
  for (const Rows& group : GroupBy(imported, key_of)) {
    studies.push_back(StudyOf(group));
  }
  return studies;
}

}  // namespace ridgeline
