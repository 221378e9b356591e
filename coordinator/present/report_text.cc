#include "coordinator/present/report_text.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_format.h>
#include <absl/strings/str_join.h>

#include <set>

#include "common/text/text.h"
#include "coordinator/analysis/row_text.h"
#include "coordinator/analysis/typical_ceilings.h"
#include "coordinator/present/explanation_text.h"

namespace ridgeline {
namespace {

using absl::StrCat;

Rows Where(const Rows& rows, const std::function<bool(const ResultRow&)>& passes) {
  Rows kept;
  std::ranges::copy_if(rows, std::back_inserter(kept), passes);
  return kept;
}

// "a, b and c"
std::string Listed(const Rows& rows, const std::string& column) {
  constexpr size_t kMost = 6;
  std::set<std::string> values;
  for (const ResultRow& row : rows) values.insert(Printable(row.Text(column)));
  values.erase("");
  std::vector<std::string> parts(values.begin(),
                                 std::next(values.begin(), std::min(values.size(), kMost)));
  if (values.size() > kMost) parts.push_back(StrCat(values.size() - kMost, " more"));
  if (parts.size() < 2) return absl::StrJoin(parts, "");
  return StrCat(absl::StrJoin(parts.begin(), parts.end() - 1, ", "), " and ", parts.back());
}

// The rows must all have it.
std::string RangeText(const Rows& rows, const std::string& column,
                      const std::function<std::string(double)>& show) {
  const auto [least, most] =
      std::ranges::minmax(rows, {}, [&](const ResultRow& row) { return row.Number(column); });
  const std::string low = show(least.Number(column).value_or(0));
  const std::string high = show(most.Number(column).value_or(0));
  return low == high ? low : StrCat(low, " to ", high);
}

// Each device and engine counts once, at its best. Its own set-ups are set side by side in the
// experiments, by the ratios of their turns.
std::vector<std::string> RankingHeadlines(const Table& ranking) {
  Rows all;
  for (size_t i = 0; i < ranking.rows.size(); ++i) all.push_back(ranking.RowAt(i));
  const auto in_first_league = [](const ResultRow& row) { return row.Count("league") == 1; };
  Rows league;
  for (const Rows& setups : GroupRows(Where(all, in_first_league), {"device", col::kEngine}))
    league.push_back(setups.front());
  if (league.size() < 2) return {};
  const bool engines_differ = GroupRows(league, {col::kEngine}).size() > 1;
  const auto name = [&](const ResultRow& row) {
    const std::string engine = engines_differ ? Printable(row.Text(col::kEngine)) : "";
    return engine.empty() ? row.Text("device") : StrCat(engine, " on ", row.Text("device"));
  };
  const auto lead_over = [&](const ResultRow& row) {
    return absl::StrFormat("%.2f× as fast as %s", 1 / row.Number("of_best").value_or(1), name(row));
  };
  std::vector<std::string> headlines = {
      StrCat(name(league[0]), " is the fastest over ",
             Counted(league[0].Count("shared_cases"), "shared case"), ": ", lead_over(league[1]),
             league.size() > 2 ? ", and " + lead_over(league.back()) : "", ".",
             std::ranges::all_of(all, in_first_league)
                 ? ""
                 : " Devices that did not run those cases are ranked apart.")};
  for (const Rows& scope : GroupRows(
           Where(league,
                 [](const ResultRow& row) { return row.Number(col::kJoulesPerToken).has_value(); }),
           Columns{col::kPowerScope})) {
    if (scope.size() < 2) continue;
    const ResultRow best = std::ranges::min(
        scope, {}, [](const ResultRow& row) { return row.Number(col::kJoulesPerToken); });
    headlines.push_back(StrCat("Of the ", scope.size(), " devices whose power is read at the ",
                               Printable(best.Text(col::kPowerScope)), ", ", name(best),
                               " takes the least energy: ",
                               ThreeDigits(*best.Number(col::kJoulesPerToken)), " J a token."));
  }
  return headlines;
}

std::string LimitHeadline(const Rows& phase) {
  static const std::map<std::string, std::string> limits = {
      {"compute", "compute"},
      {"memory", "memory bandwidth"},
      {"overhead", "the cost of launching kernels"},
      {"mixed", "a mix of ceilings"},
      {"software", "the software"}};
  std::vector<Rows> bounds = GroupRows(phase, {col::kBound});
  std::ranges::stable_sort(bounds, std::greater(), &Rows::size);
  return StrCat("In ", Printable(phase.front().Text(col::kPhase)), ", the limit is ",
                absl::StrJoin(bounds, "; ",
                              [](std::string* text, const Rows& rows) {
                                const std::string bound = rows.front().Text(col::kBound);
                                absl::StrAppend(
                                    text,
                                    limits.contains(bound) ? limits.at(bound) : Printable(bound),
                                    " in ", Counted(std::ssize(rows), "case"), ", at ",
                                    RangeText(rows, col::kRoofFraction, Percent), " of the roof");
                              }),
                ".");
}

// The phase with the most cases comes first.
std::vector<std::string> LimitHeadlines(const Rows& rows) {
  std::vector<Rows> phases =
      GroupRows(Where(rows, [](const ResultRow& row) { return row.has_own_ceilings(); }),
                Columns{col::kPhase});
  std::ranges::stable_sort(phases, std::greater(), &Rows::size);
  std::vector<std::string> headlines(phases.size());
  std::ranges::transform(phases, headlines.begin(), LimitHeadline);
  return headlines;
}

std::string ScalingHeadline(const ScalingStudy& study) {
  Rows models;
  for (const ScalingSeries& series : study.series) models.push_back(series.rows.front());
  const ResultRow& row = models.front();
  return StrCat("In the ", Printable(row.Text(col::kPhase)), " phase of ",
                Listed(models, col::kModel), ", ",
                row.Text(col::kDeviceName).empty() ? "the device" : DeviceText(row), " ",
                ConclusionOf(study), ".");
}

std::string ThroughputHeadline(const Rows& rows) {
  const ResultRow best = std::ranges::max(
      rows, {}, [](const ResultRow& row) { return row.Number(col::kTokensPerSec); });
  return StrCat("The highest throughput is ", Shown(best, col::kTokensPerSec, ThreeDigits),
                " tokens/s, in ", WorkText(best), " of ", Printable(best.Text(col::kModel)), " on ",
                DeviceText(best), ".");
}

// Empty if there are none.
std::string Caveats(const Rows& rows, int64_t failures) {
  std::vector<std::string> sentences;
  if (const int64_t doubtful = std::ranges::count_if(
          rows, [](const ResultRow& row) { return row.HasFlag(kUnsteadyFlag); })) {
    sentences.push_back(StrCat("Do not trust the software verdict in ", Counted(doubtful, "case"),
                               ": the machine's own speed varied, and against its usual ceilings "
                               "the hardware is the limit."));
  }
  if (const int64_t disturbed = std::ranges::count_if(rows, [](const ResultRow& row) {
        return row.HasFlag("noisy") || row.HasFlag("contended") || row.HasFlag("throttled");
      })) {
    sentences.push_back(StrCat("Noisy, contended or throttled: ", disturbed, " of ",
                               Counted(std::ssize(rows), "case"), ". Trust those less."));
  }
  for (const char* flag : {kOverloadedFlag, kBufferedFlag, kSpeculativeFlag, kSeveralGpusFlag}) {
    if (const int64_t count =
            std::ranges::count_if(rows, [&](const ResultRow& row) { return row.HasFlag(flag); }))
      sentences.push_back(StrCat("Flagged ", flag, ": ", Counted(count, "case"), "."));
  }
  if (failures > 0)
    sentences.push_back(StrCat("Without a result: ", Counted(failures, "case"),
                               ", listed below with the reasons."));
  return absl::StrJoin(sentences, " ");
}

}  // namespace

std::vector<std::string> Headlines(const Rows& rows, const Table& ranking,
                                   const std::vector<ScalingStudy>& studies, int64_t failures) {
  constexpr size_t kMost = 5;
  std::vector<std::string> scalings;
  for (const ScalingStudy& study : studies) {
    if (!ConclusionOf(study).empty()) scalings.push_back(ScalingHeadline(study));
  }
  // Each kind of finding gets its first in before any gets its second.
  std::vector<std::vector<std::string>> kinds = {RankingHeadlines(ranking), LimitHeadlines(rows),
                                                 scalings};
  if (kinds[1].empty()) std::swap(kinds.front(), kinds.back());
  std::vector<std::string> headlines;
  for (size_t turn = 0; turn < kMost; ++turn) {
    for (const std::vector<std::string>& kind : kinds) {
      if (turn < kind.size()) headlines.push_back(kind[turn]);
    }
  }
  if (!rows.empty()) headlines.push_back(ThroughputHeadline(rows));
  const std::string caveats = Caveats(rows, failures);
  headlines.resize(std::min(headlines.size(), caveats.empty() ? kMost : kMost - 1));
  if (!caveats.empty()) headlines.push_back(caveats);
  return headlines;
}

std::string MethodText(const Rows& rows) {
  const Rows own = Where(rows, [](const ResultRow& row) { return row.own(); });
  const Rows imported = Where(rows, [](const ResultRow& row) { return !row.own(); });
  std::vector<std::string> sentences;
  if (!own.empty()) {
    const auto [first, last] = std::ranges::minmax(
        own, {}, [](const ResultRow& row) { return row.Text(col::kMeasuredAt); });
    const std::string from = Printable(first.Text(col::kMeasuredAt).substr(0, 10));
    const std::string to = Printable(last.Text(col::kMeasuredAt).substr(0, 10));
    sentences.push_back(StrCat("Ridgeline ", Listed(own, col::kRidgelineVersion), " measured ",
                               Counted(std::ssize(own), "case"), " of ", Listed(own, col::kModel),
                               " with ", Listed(own, col::kWeights), " weights in ",
                               Listed(own, col::kPrecision), ", on ", Listed(own, col::kDeviceName),
                               ", ", from == to ? "on " + from : StrCat("from ", from, " to ", to),
                               " (engines: ", Listed(own, col::kEngineVersion), ")."));
    sentences.push_back(
        StrCat("Each latency is the median of ",
               RangeText(own, col::kSamples, [](double count) { return StrCat(count); }),
               " timed runs, in wall time up to the device's synchronization and without loading. "
               "Cases were measured in interleaved rounds, and error bars are 95% intervals from "
               "the rounds' medians, where there were at least six."));
    const Rows checked =
        Where(own, [](const ResultRow& row) { return row.Number(col::kLogitError).has_value(); });
    if (!checked.empty())
      sentences.push_back(StrCat(
          "Before timing, logits were compared with an engine-free reference pass; the relative "
          "RMS error was ",
          RangeText(checked, col::kLogitError,
                    [](double error) { return absl::StrFormat("%.1e", error); }),
          "."));
    sentences.emplace_back(
        "FLOPs and bytes are modelled for each operator, and the ceilings for FLOP/s, bandwidth "
        "and kernel launches were measured on each device. A case is called software-bound below "
        "half of its roof, and otherwise takes the name of the ceiling that sets two thirds of "
        "it.");
  }
  if (!imported.empty())
    sentences.push_back(StrCat(Counted(std::ssize(imported), "case"), " came from ",
                               Listed(imported, col::kSource),
                               ", by those tools' own methods; their rates are of mean latencies, "
                               "and they have no measured ceilings."));
  if (!rows.empty())
    sentences.emplace_back(
        "Each device counts with its newest result of a case, and rankings are geometric "
        "means over the cases that the devices share.");
  return absl::StrJoin(sentences, " ");
}

}  // namespace ridgeline
