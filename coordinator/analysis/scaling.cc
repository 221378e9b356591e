#include "coordinator/analysis/scaling.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_format.h>
#include <absl/strings/str_join.h>

#include <cmath>
#include <set>

#include "common/text/text.h"
#include "coordinator/analysis/row_text.h"
#include "measure/statistics.h"
#include "measure/work_cost.h"
#include "model/architecture.h"
#include "model/families/family.h"

namespace ridgeline {
namespace {

using absl::StrCat;
using Rows = std::vector<ResultRow>;

// Figures within this factor count as the same.
constexpr double kAlike = 1.25;

// The tokens that were cached before a pass.
int64_t ContextOf(const ResultRow& row) {
  return row.Count(row.Text("phase") == "decode" ? "sequence_length" : "cached_tokens");
}
std::string ModelOf(const ScalingSeries& series) {
  return Printable(series.rows.front().Text("model"));
}

// NaN if any row lacks it.
double MeanOf(const Rows& rows, const char* column, int64_t from_tokens) {
  double sum = 0;
  double count = 0;
  for (const ResultRow& row : rows) {
    if (TokensInPass(row) < from_tokens) continue;
    sum += row.Number(column).value_or(NAN);
    ++count;
  }
  return sum / count;
}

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
      own += row->Number("tokens_per_sec").value_or(NAN);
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
    const double gflops = MeanOf(series.rows, "gflops_per_sec", from);
    series.plateau = {from, MeanOf(series.rows, "tokens_per_sec", from),
                      std::isnan(gflops) ? std::nullopt : std::optional(gflops)};
  }
}

// The weights that a pass must read, over its time. NaN unless model and precision are known.
double WeightGbytesPerSec(const ResultRow& row) {
  const NamedModel* model = FindNamedModel(row.Text("model"));
  if (model == nullptr || !row.Number("bytes")) return NAN;
  const std::string precision = row.Text("precision");
  if (std::ranges::count(kPrecisionNames, precision) == 0) return NAN;
  return MatrixBytes(model->shape, ParsePrecision(precision)) /
         row.Number("latency_s").value_or(NAN) / 1e9;
}

// Their median, if nearly all of them are alike.
std::optional<double> CommonValue(const std::vector<double>& values) {
  if (std::ranges::any_of(values, [](double value) { return std::isnan(value); }))
    return std::nullopt;
  return Quantile(values, 0.9) / Quantile(values, 0.1) < kAlike ? std::optional(Median(values))
                                                                : std::nullopt;
}

std::string ThroughputFinding(const ScalingSeries& series) {
  const ResultRow& last = series.rows.back();
  if (!series.plateau) {
    return StrCat("Throughput of ", ModelOf(series),
                  TokensInPass(series.rows.front()) == TokensInPass(last)
                      ? " is "
                      : " does not level off, and is ",
                  ThreeDigits(MeanOf(series.rows, "tokens_per_sec", TokensInPass(last))),
                  " tokens/s at ", Counted(TokensInPass(last), "token"), " in a pass.");
  }
  const Plateau& plateau = *series.plateau;
  return StrCat(
      "Throughput of ", ModelOf(series), " levels off near ", ThreeDigits(plateau.tokens_per_sec),
      " tokens/s from ", Counted(plateau.from_tokens, "token"), " in a pass",
      plateau.gflops_per_sec ? ", which is " + ThreeDigits(*plateau.gflops_per_sec) + " GFLOP/s."
                             : ".");
}

// Whether the time follows the bytes, while the FLOP/s do not stay the same.
bool FindMemoryLimit(ScalingStudy& study) {
  std::vector<double> weights;
  std::vector<double> traffic;
  std::vector<double> gflops;
  for (const ScalingSeries& series : study.series) {
    for (const ResultRow& row : series.rows) {
      weights.push_back(WeightGbytesPerSec(row));
      traffic.push_back(row.Number("gbytes_per_sec").value_or(NAN));
      gflops.push_back(row.Number("gflops_per_sec").value_or(NAN));
    }
  }
  const std::optional<double> bandwidth =
      CommonValue(traffic) ? CommonValue(traffic) : CommonValue(weights);
  const auto [least, most] = std::ranges::minmax(gflops);
  if (!bandwidth || !(most / least >= 2)) return false;
  study.fits = "memory";
  study.conclusion = StrCat("moves about ", ThreeDigits(*bandwidth),
                            " GB/s at every size, which fits memory bandwidth and not a compute "
                            "ceiling");
  study.findings.push_back(StrCat(
      "This fits the streaming of weights, and not a compute ceiling: the cases all move about ",
      ThreeDigits(*bandwidth), " GB/s, while their GFLOP/s run from ", ThreeDigits(least), " to ",
      ThreeDigits(most), ".",
      study.series.size() > 1 ? ""
                              : " A fixed overhead for each pass could look the same; a second "
                                "model would tell them apart."));
  return true;
}

bool FindComputeLimit(ScalingStudy& study) {
  std::vector<double> gflops;
  for (const ScalingSeries& series : study.series) {
    // Only rows whose FLOPs are known have a plateau in GFLOP/s.
    if (!series.plateau || !series.plateau->gflops_per_sec) return false;
    gflops.push_back(*series.plateau->gflops_per_sec);
  }
  const ScalingSeries& first = study.series.front();
  // In decode the KV cache's traffic grows with the batch too, and would look the same.
  if (first.rows.front().Text("phase") == "decode") return false;
  std::string text =
      "The weights are read once a pass, so if that were the limit, throughput would keep rising "
      "with the tokens in a pass.";
  if (const double slowest = WeightGbytesPerSec(first.rows.back()); !std::isnan(slowest)) {
    absl::StrAppend(&text, " The largest case of ", ModelOf(first), " reads them at ",
                    ThreeDigits(slowest), " GB/s, and the smallest at ",
                    ThreeDigits(WeightGbytesPerSec(first.rows.front())), ".");
  }
  if (gflops.size() > 1 && std::ranges::max(gflops) / std::ranges::min(gflops) >= kAlike) {
    study.findings.push_back(
        "This does not fit the streaming of weights. " + text +
        " But the models reach unlike GFLOP/s, so it does not fit one compute ceiling either.");
    return true;
  }
  study.fits = "compute";
  const auto [least, most] = std::ranges::minmax(gflops);
  const std::string level =
      ThreeDigits(least) +
      (ThreeDigits(least) == ThreeDigits(most) ? "" : " to " + ThreeDigits(most));
  study.conclusion = StrCat("levels off at ", level,
                            " GFLOP/s, which fits a compute ceiling and not memory bandwidth");
  study.findings.push_back("This fits a compute ceiling, and not the streaming of weights. " +
                           text);
  if (gflops.size() > 1) {
    const auto [slow, fast] = std::ranges::minmax(
        study.series, {},
        [](const ScalingSeries& series) { return series.plateau->tokens_per_sec; });
    study.findings.push_back(StrCat(
        "The models differ by ",
        RoughlyTimes(fast.plateau->tokens_per_sec / slow.plateau->tokens_per_sec),
        " in tokens/s, yet all run at ", level, " GFLOP/s, as one compute ceiling would have it."));
  }
  return true;
}

ScalingStudy StudyOf(const Rows& rows) {
  ScalingStudy study;
  for (Rows& model : GroupRows(rows, std::array{"model", "sweep_id"})) {
    std::ranges::stable_sort(model, {}, TokensInPass);
    study.series.push_back({std::move(model)});
  }
  FindPlateaus(study);
  study.findings.emplace_back(
      "These results have no measured ceilings, so this reasons from their scaling across batch "
      "sizes and models.");
  for (const ScalingSeries& series : study.series)
    study.findings.push_back(ThroughputFinding(series));
  if (!FindMemoryLimit(study) && !FindComputeLimit(study)) {
    study.findings.emplace_back(
        "Scaling cannot say what limits them. That takes a published GPT-2 model, over batches "
        "from small to large.");
  }
  if (study.fits == "compute")
    study.findings.emplace_back(
        "That ceiling may be the software's: the hardware's own could be far higher. A sweep on "
        "the device would measure it.");
  if (rows.front().Text("device_name").empty()) {
    study.findings.emplace_back(GroupRows(rows, std::array{"sweep_id"}).size() > 1
                                    ? "The files do not record which device ran them, so comparing "
                                      "them assumes that it was the same one."
                                    : "The file does not record which device ran it.");
  }
  return study;
}

}  // namespace

std::string ScalingStudy::Heading() const {
  const ResultRow& row = series.front().rows.front();
  std::set<std::string> models;
  for (const ScalingSeries& one : series) models.insert(ModelOf(one));
  std::vector<std::string> parts = {
      absl::StrJoin(models, " and "), row.Text("precision"), row.Text("kernels"),
      ContextOf(row) > 0 ? "after " + Counted(ContextOf(row), "token") : "",
      "from " + row.Text("source")};
  std::erase(parts, "");
  return Printable(StrCat(row.Text("device_name").empty() ? "An unnamed device" : DeviceText(row),
                          ": ", row.Text("phase"), " of ", absl::StrJoin(parts, ", ")));
}

std::vector<ScalingStudy> StudyScaling(const Rows& rows) {
  Rows imported;
  std::ranges::copy_if(rows, std::back_inserter(imported), [](const ResultRow& row) {
    return row.ok() && !row.own() && !IsServing(row);
  });
  std::vector<ScalingStudy> studies;
  const Columns columns =
      Union({"source", "device_name", "backend", "phase"}, Without(SetupColumns(), {"model"}));
  const auto key_of = [&](const ResultRow& row) {
    std::vector<Cell> key = row.Select(columns);
    key.emplace_back(ContextOf(row));
    return key;
  };
  for (const Rows& group : GroupBy(imported, key_of)) {
    studies.push_back(StudyOf(group));
  }
  return studies;
}

}  // namespace ridgeline
