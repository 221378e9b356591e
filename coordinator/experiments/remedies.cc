// Experiments on the usual advice for a device that is slow or draws too much.

#include <absl/strings/str_cat.h>

#include <algorithm>

#include "common/rpc/conversions.h"
#include "common/text/text.h"
#include "coordinator/analysis/row_text.h"
#include "coordinator/experiments/finders.h"
#include "measure/roofline.h"
#include "measure/sparsity.h"

namespace ridgeline::experiments {
namespace {

using absl::StrCat;

// A row with a remedy, and the one that does the same work without it.
struct Remedied {
  ResultRow row;
  ResultRow base;
};

// For each set-up. `column` is NULL without the remedy.
std::vector<std::vector<Remedied>> WithAndWithout(const Rows& rows, const std::string& column) {
  std::vector<std::vector<Remedied>> setups;
  for (const Rows& setup : SetupsVarying(rows, column)) {
    std::vector<Remedied> pairs;
    for (const Rows& like : LikeWork(setup)) {
      const auto base = std::ranges::find_if(
          like, [&](const ResultRow& row) { return row.Text(column).empty(); });
      for (const ResultRow& row : like) {
        if (base != like.end() && &row != &*base) pairs.push_back({row, *base});
      }
    }
    if (!pairs.empty()) setups.push_back(std::move(pairs));
  }
  return setups;
}

std::vector<std::vector<Remedied>> ByWork(const std::vector<Remedied>& pairs) {
  return GroupBy(pairs, [](const Remedied& pair) { return pair.row.Select(WorkColumns()); });
}

// By the floors of both models' passes, with the row's own acceptance. Nothing without ceilings.
std::optional<double> PredictedSpeedup(const ResultRow& row, int64_t batch_size,
                                       Evidence& details) {
  const v1::GetResultResponse& found = details(row);
  if (!found.has_ceilings()) return std::nullopt;
  const CostModel drafted = CostModelOf(found.shape(), FormatsOf(row), found.conditions());
  CostModel plain = drafted;
  plain.drafting.reset();
  Work work = WorkOf(row);
  work.batch_size = batch_size;
  const auto floor_s = [&](const CostModel& model) {
    const Cost cost = model.At(work);
    return FloorsOf(cost, RoofsFor(CeilingsOf(row, FromProto(found.ceilings())), cost)).sum();
  };
  return floor_s(plain) / floor_s(drafted);
}

// `outcomes` differ only in the batch, from the smallest.
std::string PayingFinding(const std::vector<Outcome>& outcomes, Evidence& details) {
  const ResultRow& first = outcomes.front().row;
  const auto loses =
      std::ranges::find_if(outcomes, [](const Outcome& one) { return one.value <= 1; });
  if (loses == outcomes.begin()) return " It does not pay.";
  if (loses != outcomes.end()) {
    return StrCat(" It stops paying at batch ", loses->row.Count(col::kBatchSize), ", with ",
                  Times(loses->value), " and ", Shown(loses->row, col::kAcceptance, Percent),
                  " accepted.");
  }
  constexpr int64_t kLargestBatch = 4096;
  for (int64_t batch = outcomes.back().row.Count(col::kBatchSize) + 1; batch <= kLargestBatch;
       batch += 1 + batch / 16) {
    const std::optional<double> speedup = PredictedSpeedup(first, batch, details);
    if (!speedup) return "";
    if (*speedup <= 1)
      return StrCat(" At that acceptance, it would stop paying at batch ", batch, ".");
  }
  return StrCat(" At that acceptance, it would still pay at batch ", kLargestBatch, ".");
}

std::string PerplexityChange(const Remedied& pair) {
  if (!pair.row.Number(col::kPerplexity) || !pair.base.Number(col::kPerplexity))
    return "perplexity not measured";
  return StrCat("perplexity ", Shown(pair.row, col::kPerplexity, ThreeDigits), " for ",
                Shown(pair.base, col::kPerplexity, ThreeDigits));
}

}  // namespace

Found Speculation(const Rows& rows, Evidence& details) {
  Found found;
  for (std::vector<Remedied>& pairs : WithAndWithout(rows, col::kDraft)) {
    const ResultRow base = pairs.front().base;
    Experiment experiment{.kind = "speculation",
                          .subject = SetupText(base),
                          .x_unit = "batch size",
                          .value_unit = "speed-up",
                          .example = base};
    std::ranges::stable_sort(pairs, {},
                             [](const Remedied& pair) { return pair.row.Count(col::kBatchSize); });
    const Columns series =
        Union({col::kDraft, col::kDraftTokens}, Without(WorkColumns(), {col::kBatchSize}));
    for (const auto& line :
         GroupBy(pairs, [&](const Remedied& pair) { return pair.row.Select(series); })) {
      std::vector<Outcome> outcomes;
      for (const auto& [row, plain] : line) {
        const std::optional<double> predicted =
            PredictedSpeedup(row, row.Count(col::kBatchSize), details);
        outcomes.push_back(
            {row,
             Printable(StrCat(row.Text(col::kDraft), " ×", row.Text(col::kDraftTokens), ", ",
                              row.Text(col::kSequenceLength), " +", row.Text(col::kNewTokens))),
             row.Number(col::kBatchSize), Speedup(row, plain, details),
             StrCat(row.Number(col::kAcceptance) ? Shown(row, col::kAcceptance, Percent) : "none",
                    " accepted", predicted ? ", which predicts " + Times(*predicted) : "")});
      }
      const Outcome& first = outcomes.front();
      experiment.findings.push_back(StrCat(
          "With ", Counted(first.row.Count(col::kDraftTokens), "token"), " at a time from ",
          Printable(first.row.Text(col::kDraft)), ", ", WorkText(first.row), " is ",
          Times(first.value), " as fast (", first.note, ").", PayingFinding(outcomes, details)));
      experiment.outcomes.insert(experiment.outcomes.end(), outcomes.begin(), outcomes.end());
    }
    found.push_back(std::move(experiment));
  }
  return found;
}

Found Sparsities(const Rows& rows, Evidence& details) {
  Found found;
  for (std::vector<Remedied>& pairs : WithAndWithout(rows, col::kSparsity)) {
    const ResultRow base = pairs.front().base;
    Experiment experiment{.kind = "sparsity",
                          .subject = SetupText(base),
                          .x_unit = "% zeros",
                          .value_unit = "speed-up",
                          .example = base};
    const auto zeros = [](const Remedied& pair) { return ZerosIn(pair.row.Text(col::kSparsity)); };
    std::ranges::stable_sort(pairs, {}, zeros);
    for (const std::vector<Remedied>& like : ByWork(pairs)) {
      const std::string work = WorkText(like.front().row);
      std::vector<Outcome> outcomes;
      outcomes.reserve(like.size());
      for (const Remedied& pair : like) {
        outcomes.push_back(
            {pair.row, work + (pair.row.Text(col::kSparsity) == kTwoOfFour ? ", 2:4" : ""),
             100 * zeros(pair), Speedup(pair.row, pair.base, details), PerplexityChange(pair)});
      }
      const auto wins =
          std::ranges::find_if(outcomes, [](const Outcome& one) { return one.value > 1; });
      const Outcome& shown =
          wins != outcomes.end() ? *wins : *std::ranges::max_element(outcomes, {}, &Outcome::value);
      experiment.findings.push_back(StrCat("In ", work,
                                           wins != outcomes.end()
                                               ? ", sparse weights first beat dense ones at "
                                               : ", no sparsity beats dense weights. The best is ",
                                           Printable(shown.row.Text(col::kSparsity)), ": ",
                                           Times(shown.value), " as fast, with ", shown.note, "."));
      experiment.outcomes.insert(experiment.outcomes.end(), outcomes.begin(), outcomes.end());
    }
    found.push_back(std::move(experiment));
  }
  return found;
}

Found Training(const Rows& rows, Evidence& details) {
  Found found;
  for (const Rows& setup : SetupsVarying(rows, col::kPrecision)) {
    Rows trained = setup;
    std::erase_if(
        trained, [](const ResultRow& row) { return row.Text(col::kPhase) != Name(Phase::kTrain); });
    if (trained.empty()) continue;
    Experiment experiment{.kind = "training",
                          .subject = SetupWithout(trained.front(), col::kPrecision),
                          .value_unit = "tokens/s",
                          .example = trained.front()};
    for (const ResultRow& row : trained) {
      const auto same = [&](const char* phase, const std::string& precision) {
        return std::ranges::find_if(setup, [&](const ResultRow& other) {
          static const Columns kSizes = {col::kSequenceLength, col::kBatchSize};
          return other.Text(col::kPhase) == phase && other.Text(col::kPrecision) == precision &&
                 other.Select(kSizes) == row.Select(kSizes);
        });
      };
      const std::string precision = row.Text(col::kPrecision);
      std::string note = row.Number(col::kPeakMemoryBytes)
                             ? Shown(row, col::kPeakMemoryBytes, HumanBytes)
                             : "unknown memory";
      if (row.Number(col::kJoulesPerToken))
        note += ", " + Shown(row, col::kJoulesPerToken, ThreeDigits) + " J a token";
      experiment.outcomes.push_back({row,
                                     StrCat(WorkText(row), ", ", Printable(precision)),
                                     {},
                                     row.Number(col::kTokensPerSec).value_or(0),
                                     note});
      std::string finding =
          StrCat("In ", Printable(precision), ", ", WorkText(row), " gives ",
                 Shown(row, col::kTokensPerSec, ThreeDigits), " tokens/s, with ", note, ".");
      if (const auto exact = same("train", "fp32"); exact != setup.end() && precision != "fp32")
        finding += StrCat(" That is ", Times(Speedup(row, *exact, details)), " as fast as fp32.");
      if (const auto forward = same("forward", precision); forward != setup.end())
        finding += StrCat(" A step takes ", Times(Speedup(*forward, row, details)),
                          " as long as a forward pass.");
      experiment.findings.push_back(finding);
    }
    found.push_back(std::move(experiment));
  }
  return found;
}

Found PowerLimits(const Rows& rows, Evidence& details) {
  Found found;
  const auto joules = [](const ResultRow& row) {
    return row.Number(col::kJoulesPerToken).value_or(INFINITY);
  };
  const auto watts = [](const ResultRow& row) {
    return row.Number(col::kPowerLimitW).value_or(INFINITY);
  };
  for (const Rows& setup : SetupsVarying(rows, col::kPowerLimitW)) {
    Experiment experiment{.kind = "power-limit",
                          .subject = SetupWithout(setup.front(), col::kPowerLimitW),
                          .value_unit = "J a token",
                          .example = setup.front()};
    const auto name = [&](const ResultRow& row) {
      return std::isinf(watts(row)) ? "its own limit" : row.Text(col::kPowerLimitW) + " W";
    };
    for (Rows like : LikeWork(setup)) {
      std::ranges::sort(like, {}, watts);
      const ResultRow& highest = like.back();
      if (std::ranges::any_of(like,
                              [&](const ResultRow& row) { return std::isinf(joules(row)); })) {
        experiment.findings.push_back(StrCat("In ", WorkText(highest), ", ", name(like.front()),
                                             " is ", Times(Speedup(like.front(), highest, details)),
                                             " as fast as ", name(highest),
                                             ". Its energy was not measured."));
        continue;
      }
      for (const ResultRow& row : like) {
        experiment.outcomes.push_back(
            {row,
             StrCat(WorkText(row), ", ", name(row)),
             {},
             joules(row),
             StrCat(Times(Speedup(row, highest, details)), " as fast, at ",
                    Shown(row, col::kPowerW, ThreeDigits), " W")});
      }
      const ResultRow& best = *std::ranges::min_element(like, {}, joules);
      experiment.findings.push_back(
          StrCat("In ", WorkText(best), ", the fewest joules a token are ",
                 ThreeDigits(joules(best)), ", at ", name(best),
                 &best == &highest ? "."
                                   : StrCat(": ", Percent(joules(best) / joules(highest)),
                                            " of those at ", name(highest), ", and ",
                                            Times(Speedup(best, highest, details)), " as fast.")));
    }
    if (!experiment.findings.empty()) found.push_back(std::move(experiment));
  }
  return found;
}

}  // namespace ridgeline::experiments
