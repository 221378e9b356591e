// Experiments that run the same model another way.
#include <absl/strings/str_cat.h>
#include <absl/strings/str_format.h>

#include <absl/strings/str_join.h>
#include <cmath>

#include "common/text/text.h"
#include "coordinator/analysis/row_text.h"
#include "coordinator/experiments/finders.h"
#include "measure/work.h"

namespace ridgeline::experiments {
namespace {

using absl::StrCat;

constexpr std::string_view kSpeedup = "speed-up";

std::string BoundOf(const Outcome& outcome) {
  const std::string bound = Printable(outcome.row.Text(col::kBound));
  return bound.empty() ? "no verdict" : bound == "mixed" ? bound : bound + "-bound";
}

std::string MemoryOf(const ResultRow& row) {
  return row.Number(col::kPeakMemoryBytes) ? Shown(row, col::kPeakMemoryBytes, HumanBytes)
                                           : "unknown memory";
}

std::string ErrorOf(const ResultRow& row) {
  return Shown(row, col::kLogitError, [](double error) { return absl::StrFormat("%.1e", error); });
}

// What a narrower precision costs in quality. The logit error cannot tell: its reference has the
// same quantized weights, so it shows only that the kernels are right.
std::string QualityFinding(const ResultRow& row, const ResultRow& base) {
  if (!row.Number(col::kPerplexity) || !base.Number(col::kPerplexity))
    return "Its quality was not measured; `quality: true` gives the perplexity of pretrained "
           "weights.";
  return StrCat("Its perplexity is ", Shown(row, col::kPerplexity, ThreeDigits), " for ",
                Shown(base, col::kPerplexity, ThreeDigits), ".");
}

// `outcomes` are speed-ups over the widest precision, whose own come first in each case.
std::string ChoiceFinding(const std::vector<Outcome>& outcomes) {
  constexpr double kMostLoss = 0.05;
  const ResultRow& widest = outcomes.front().row;
  const std::optional<double> exact = widest.Number(col::kPerplexity);
  if (!exact) return "";
  std::vector<std::string> choices;
  for (const auto& of_phase :
       GroupBy(outcomes, [](const Outcome& one) { return one.row.At(col::kPhase); })) {
    std::string choice;
    double best = 0;
    for (const auto& alike :
         GroupBy(of_phase, [](const Outcome& one) { return one.row.At(col::kPrecision); })) {
      const ResultRow& row = alike.front().row;
      const double loss = row.Number(col::kPerplexity).value_or(INFINITY) / *exact - 1;
      double speedup = 1;
      for (const Outcome& one : alike) speedup *= std::pow(one.value, 1.0 / alike.size());
      if (loss > kMostLoss || speedup <= best) continue;
      best = speedup;
      choice = StrCat(
          Printable(row.Text(col::kPrecision)), " in ", Printable(row.Text(col::kPhase)),
          row.At(col::kPrecision) == widest.At(col::kPrecision)
              ? ""
              : absl::StrFormat(" (%s as fast, perplexity %+.1f%%)", Times(speedup), 100 * loss));
    }
    if (!choice.empty()) choices.push_back(choice);
  }
  return StrCat("Within ", Percent(kMostLoss), " of the perplexity of ",
                Printable(widest.Text(col::kPrecision)), ", the fastest precision is ",
                absl::StrJoin(choices, ", and "), ".");
}

// Empty unless both rows have a profile from a CPU. Elsewhere a profile undoes the fusions.
std::string LargestSaving(const ResultRow& plain, const ResultRow& tuned, Evidence& details) {
  if (plain.Text(col::kBackend) != "cpu") return "";
  std::map<std::string, double> saved;
  for (const v1::OperatorProfile& op : details(plain).operators()) saved[op.name()] = op.seconds();
  const auto& after = details(tuned).operators();
  if (saved.empty() || after.empty()) return "";
  for (const v1::OperatorProfile& op : after) saved[op.name()] -= op.seconds();
  const auto [name, seconds] =
      *std::ranges::max_element(saved, {}, [](const auto& entry) { return entry.second; });
  if (seconds <= 0) return "";
  return StrCat("In ", WorkText(plain), ", the operator that saves the most is ", Printable(name),
                ", with ", HumanLatency(seconds), " of ",
                Shown(plain, col::kLatencyS, HumanLatency), ".");
}

// How much the ceiling that sets the row's roof grew from `base`.
std::string CeilingGrowth(const ResultRow& row, const ResultRow& base) {
  const bool memory = row.Text(col::kRoof) == "memory";
  const Column& peak = memory ? col::kPeakGbytesPerSec : col::kPeakGflopsPerSec;
  if (!(memory || row.Text(col::kRoof) == "compute") || !row.Number(peak) || !base.Number(peak))
    return "";
  return StrCat(", while ", memory ? "bandwidth" : "peak FLOP/s", " grew ",
                Times(*row.Number(peak) / *base.Number(peak)));
}

}  // namespace

Found Fusion(const Rows& rows, Evidence& details) {
  Found found;
  for (const Rows& setup : SetupsVarying(rows, col::kKernels)) {
    Experiment fusion{.kind = "fusion",
                      .subject = SetupWithout(setup.front(), col::kKernels),
                      .value_unit = kSpeedup,
                      .example = setup.front()};
    std::vector<Rows> pairs = LikeWork(setup);
    if (pairs.empty()) continue;
    double logarithms = 0;
    for (Rows& pair : pairs) {
      if (pair.front().Text(col::kKernels) != "plain") std::ranges::reverse(pair);
      const ResultRow& plain = pair.front();
      const ResultRow& tuned = pair.back();
      fusion.outcomes.push_back(
          {tuned,
           WorkText(tuned),
           {},
           Speedup(tuned, plain, details),
           StrCat(Shown(plain, col::kRoofFraction, Percent), " → ",
                  Shown(tuned, col::kRoofFraction, Percent), " of the roof")});
      logarithms += std::log(fusion.outcomes.back().value);
    }
    const Rows& largest = *std::ranges::max_element(
        pairs, {}, [](const Rows& pair) { return pair.front().Number(col::kFlops); });
    fusion.findings = {StrCat("Tuned kernels are ", Times(std::exp(logarithms / pairs.size())),
                              " as fast as plain ones, in the geometric mean of ",
                              Counted(std::ssize(pairs), "case"), "."),
                       StrCat("They are ", SpeedupRange(fusion.outcomes, &Outcome::note), "."),
                       LargestSaving(largest.front(), largest.back(), details)};
    std::erase(fusion.findings, "");
    found.push_back(std::move(fusion));
  }
  return found;
}

Found Precisions(const Rows& rows, Evidence& details) {
  const auto narrowness = [](const ResultRow& row) {
    return std::ranges::find(kPrecisionNames, row.Text(col::kPrecision));
  };
  Found found;
  for (const Rows& setup : SetupsVarying(rows, col::kPrecision)) {
    Experiment precisions{.kind = "precision",
                          .subject = SetupWithout(setup.front(), col::kPrecision),
                          .value_unit = kSpeedup,
                          .example = setup.front()};
    std::map<std::pair<std::string, std::string>, std::vector<Outcome>> by_precisions;
    std::map<std::pair<std::string, std::string>, std::string> qualities;
    for (Rows like : LikeWork(setup)) {
      if (like.front().Text(col::kPhase) == Name(Phase::kTrain))
        continue;  // It has its own experiment.
      std::ranges::sort(like, {}, narrowness);
      const ResultRow& base = like.front();
      for (const ResultRow& row : like) {
        const std::string name = Printable(row.Text(col::kPrecision));
        precisions.outcomes.push_back({row,
                                       StrCat(WorkText(row), ", ", name),
                                       {},
                                       Speedup(row, base, details),
                                       StrCat(MemoryOf(row), ", kernel error ", ErrorOf(row),
                                              row.Number(col::kPerplexity) ? ", perplexity " : "",
                                              Shown(row, col::kPerplexity, ThreeDigits))});
        if (&row == &base) continue;
        Outcome beside_base = precisions.outcomes.back();
        beside_base.note = StrCat(MemoryOf(row), " for ", MemoryOf(base));
        const std::pair names(name, Printable(base.Text(col::kPrecision)));
        by_precisions[names].push_back(std::move(beside_base));
        if (!qualities.contains(names) ||
            (row.Number(col::kPerplexity) && base.Number(col::kPerplexity)))
          qualities[names] = QualityFinding(row, base);
      }
    }
    if (precisions.outcomes.empty()) continue;
    if (std::string choice = ChoiceFinding(precisions.outcomes); !choice.empty())
      precisions.findings.push_back(std::move(choice));
    for (const auto& [names, outcomes] : by_precisions) {
      precisions.findings.push_back(StrCat(
          "Beside ", names.second, ", ", names.first, " is ",
          SpeedupRange(outcomes,
                       [](const Outcome& one) { return StrCat(BoundOf(one), ", ", one.note); }),
          ". ", qualities.at(names)));
    }
    found.push_back(std::move(precisions));
  }
  return found;
}

Found Cores(const Rows& rows, Evidence& details) {
  const auto threads = [](const ResultRow& row) { return row.Count(col::kThreads); };
  Found found;
  for (const Rows& setup : SetupsVarying(rows, col::kThreads)) {
    Experiment cores{.kind = "cores",
                     .subject = SetupWithout(setup.front(), col::kThreads),
                     .x_unit = "threads",
                     .value_unit = kSpeedup,
                     .example = setup.front()};
    std::multimap<double, std::string, std::greater<>> by_speedup;
    for (Rows like : LikeWork(setup)) {
      std::ranges::sort(like, {}, threads);
      const ResultRow& base = like.front();
      for (const ResultRow& row : like) {
        const double speedup = Speedup(row, base, details);
        cores.outcomes.push_back(
            {row, WorkText(row), threads(row), speedup,
             Percent(speedup * threads(base) / threads(row)) + " of perfect scaling"});
      }
      const Outcome& last = cores.outcomes.back();
      const double best =
          Speedup(std::ranges::min(like, {},
                                   [](const ResultRow& row) { return row.Number(col::kLatencyS); }),
                  base, details);
      const ResultRow& enough = *std::ranges::find_if(
          like, [&](const ResultRow& row) { return Speedup(row, base, details) >= 0.9 * best; });
      by_speedup.emplace(
          last.value,
          StrCat("In ", last.series, " (", BoundOf(last), "), ", threads(last.row), " threads are ",
                 Times(last.value), " as fast as ", threads(base), ", which is ", last.note,
                 CeilingGrowth(last.row, base), ".",
                 &enough == &like.back() ? ""
                                         : StrCat(" Beyond ", Counted(threads(enough), "thread"),
                                                  ", more gain under 10%.")));
    }
    if (by_speedup.empty()) continue;
    cores.findings = {by_speedup.begin()->second};
    if (by_speedup.size() > 1) cores.findings.push_back(by_speedup.rbegin()->second);
    found.push_back(std::move(cores));
  }
  return found;
}

}  // namespace ridgeline::experiments
