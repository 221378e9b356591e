#include <absl/strings/str_join.h>

#include <cmath>
#include <set>

#include "common/text/text.h"
#include "coordinator/analysis/row_text.h"
#include "coordinator/present/explanation_text.h"

namespace ridgeline {
namespace {

using absl::StrCat;

std::string ModelOf(const ScalingSeries& series) {
  return Printable(series.rows.front().Text(col::kModel));
}

std::string ThroughputFinding(const ScalingSeries& series) {
  const ResultRow& last = series.rows.back();
  if (!series.plateau) {
    return StrCat("Throughput of ", ModelOf(series),
                  TokensInPass(series.rows.front()) == TokensInPass(last)
                      ? " is "
                      : " does not level off, and is ",
                  ThreeDigits(MeanOf(series.rows, col::kTokensPerSec, TokensInPass(last))),
                  " tokens/s at ", Counted(TokensInPass(last), "token"), " in a pass.");
  }
  const Plateau& plateau = *series.plateau;
  return StrCat(
      "Throughput of ", ModelOf(series), " levels off near ", ThreeDigits(plateau.tokens_per_sec),
      " tokens/s from ", Counted(plateau.from_tokens, "token"), " in a pass",
      plateau.gflops_per_sec ? ", which is " + ThreeDigits(*plateau.gflops_per_sec) + " GFLOP/s."
                             : ".");
}

std::string LevelOf(const ScalingStudy& study) {
  const std::string least = ThreeDigits(study.gflops_per_sec->low);
  const std::string most = ThreeDigits(study.gflops_per_sec->high);
  return least == most ? least : least + " to " + most;
}

std::string WhyNotTheWeights(const ScalingSeries& first) {
  const double slowest = WeightGbytesPerSec(first.rows.back());
  return StrCat(
      "The weights are read once a pass, so if that were the limit, throughput would keep rising "
      "with the tokens in a pass.",
      std::isnan(slowest) ? ""
                          : StrCat(" The largest case of ", ModelOf(first), " reads them at ",
                                   ThreeDigits(slowest), " GB/s, and the smallest at ",
                                   ThreeDigits(WeightGbytesPerSec(first.rows.front())), "."));
}

}  // namespace

std::string HeadingOf(const ScalingStudy& study) {
  const ResultRow& row = study.series.front().rows.front();
  std::set<std::string> models;
  for (const ScalingSeries& one : study.series) models.insert(ModelOf(one));
  std::vector<std::string> parts = {
      absl::StrJoin(models, " and "), row.Text(col::kPrecision), row.Text(col::kKernels),
      ContextOf(row) > 0 ? "after " + Counted(ContextOf(row), "token") : "",
      "from " + row.Text(col::kSource)};
  std::erase(parts, "");
  return Printable(
      StrCat(row.Text(col::kDeviceName).empty() ? "An unnamed device" : DeviceText(row), ": ",
             row.Text(col::kPhase), " of ", absl::StrJoin(parts, ", ")));
}

std::string ConclusionOf(const ScalingStudy& study) {
  if (study.fits.empty()) return "";
  return study.fits == "memory"
             ? StrCat("moves about ", ThreeDigits(study.gbytes_per_sec),
                      " GB/s at every size, which fits memory bandwidth and not a compute ceiling")
             : StrCat("levels off at ", LevelOf(study),
                      " GFLOP/s, which fits a compute ceiling and not memory bandwidth");
}

std::vector<std::string> Findings(const ScalingStudy& study) {
  std::vector<std::string> findings;
  const auto add = [&](const auto&... parts) { findings.push_back(StrCat(parts...)); };
  const ScalingSeries& first = study.series.front();
  add("These results have no measured ceilings, so this reasons from their scaling across batch "
      "sizes and models.");
  for (const ScalingSeries& series : study.series) add(ThroughputFinding(series));
  if (!study.gflops_per_sec) {
    add("Scaling cannot say what limits them. That takes a published GPT-2 model, over batches "
        "from small to large.");
  } else if (study.fits == "memory") {
    add("This fits the streaming of weights, and not a compute ceiling: the cases all move about ",
        ThreeDigits(study.gbytes_per_sec), " GB/s, while their GFLOP/s run from ", LevelOf(study),
        ".",
        study.series.size() > 1 ? ""
                                : " A fixed overhead for each pass could look the same; a second "
                                  "model would tell them apart.");
  } else if (study.fits.empty()) {
    add("This does not fit the streaming of weights. ", WhyNotTheWeights(first),
        " But the models reach unlike GFLOP/s, so it does not fit one compute ceiling either.");
  } else {
    add("This fits a compute ceiling, and not the streaming of weights. ", WhyNotTheWeights(first));
    std::set<double> rates;
    for (const ScalingSeries& series : study.series) rates.insert(series.plateau->tokens_per_sec);
    if (study.series.size() > 1)
      add("The models differ by ", RoughlyTimes(*rates.rbegin() / *rates.begin()),
          " in tokens/s, yet all run at ", LevelOf(study),
          " GFLOP/s, as one compute ceiling would have it.");
    add("That ceiling may be the software's: the hardware's own could be far higher. A sweep on "
        "the device would measure it.");
  }
  const auto is_of_another_file = [&](const ScalingSeries& series) {
    return series.rows.front().At(col::kSweepId) != first.rows.front().At(col::kSweepId);
  };
  if (first.rows.front().Text(col::kDeviceName).empty())
    add(std::ranges::any_of(study.series, is_of_another_file)
            ? "The files do not record which device ran them, so comparing them assumes that it "
              "was the same one."
            : "The file does not record which device ran it.");
  return findings;
}

}  // namespace ridgeline
