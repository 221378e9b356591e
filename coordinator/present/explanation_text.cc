#include "coordinator/present/explanation_text.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_split.h>

#include <map>

#include "common/text/text.h"
#include "coordinator/analysis/row_flags.h"
#include "coordinator/analysis/row_text.h"
#include "coordinator/analysis/typical_ceilings.h"

namespace ridgeline {
namespace {

using absl::StrAppend;
using absl::StrCat;

std::string Share(size_t some, size_t all, std::string_view noun) {
  if (some < all) return StrCat(some, " of ", Counted(static_cast<int64_t>(all), noun));
  return all == 1   ? StrCat("the one ", noun)
         : all == 2 ? StrCat("both ", noun, "s")
                    : StrCat("all ", all, " ", noun, "s");
}

std::string CeilingsFinding(const Ceilings& ceilings) {
  const std::string levels =
      absl::StrJoin(ceilings.levels, ", ", [](std::string* text, const MemoryLevel& level) {
        StrAppend(text, ThreeDigits(level.bytes_per_second / 1e9), " from ",
                  level.capacity_bytes > 0 ? level.name : "main memory");
      });
  const auto floats = ceilings.other_compute.find(kFloatCompute);
  return StrCat(
      "Measured ceilings: ", ThreeDigits(ceilings.flops_per_second / 1e9),
      floats == ceilings.other_compute.end()
          ? ""
          : StrCat(" GOP/s in integers, and for attention ", ThreeDigits(floats->second / 1e9)),
      " GFLOP/s",
      floats == ceilings.other_compute.end() && ceilings.compute != kCompute
          ? " in " + Printable(ceilings.compute.substr(kComputeIn.size()))
          : "",
      "; GB/s: ", Printable(levels), "; ", HumanLatency(ceilings.launch_seconds), " a launch.");
}

std::string LimitFinding(const Explanation& explanation) {
  static const std::map<std::string, std::string> subjects = {
      {"compute", "Compute limits "},
      {"memory", "Memory bandwidth limits "},
      {"overhead", "The cost of launching kernels limits "},
      {"mixed", "No one ceiling, but a mix, limits "},
      {"software", "Software, not the hardware, limits "}};
  const std::vector<const Point*> points = explanation.points();
  std::map<std::string, std::vector<double>> fractions;
  for (const Point* point : points)
    fractions[point->row.Text(col::kBound)].push_back(point->roof_fraction());
  std::multimap<size_t, std::string, std::greater<>> sentences;
  for (const auto& [bound, shares] : fractions) {
    const auto [least, most] = std::ranges::minmax(shares);
    sentences.emplace(
        shares.size(),
        StrCat(subjects.contains(bound) ? subjects.at(bound) : Printable(bound) + " limits ",
               Share(shares.size(), points.size(), "case"), ", at ", Percent(least),
               Percent(least) == Percent(most) ? "" : " to " + Percent(most), " of the roof."));
  }
  return absl::StrJoin(sentences, " ",
                       [](std::string* text, const auto& entry) { *text += entry.second; });
}

// Another engine's mixture may also have read fewer experts than it is taken to.
bool BeatsRoof(const Point* point) {
  const std::string engine = point->row.Text(col::kEngine);
  return point->share_of_best() > kImpossibleRoofFraction &&
         (engine.empty() || engine == kOwnEngine || point->row.HasFlag("above-roof"));
}

std::string SplitFinding(const Point& point, const std::vector<std::string>& places) {
  if (places.empty() || point.roofs.elsewhere.size() + 1 != places.size()) return "";
  const SplitLimit limit = LimitOfSplit(point);
  const auto name = [&](int64_t place) {
    return places[place] == kHostPlace ? "the CPU" : Printable(places[place]);
  };
  return StrCat("The model is split, with ", Shown(point.row, col::kGpuShare, Percent),
                " of a step's weights on GPUs. In ", WorkText(point.row), ", the part on ",
                name(limit.place), " sets ", Percent(limit.share),
                " of the floor, and its roof is ", limit.roof, ".",
                limit.speedup_if_moved < 1.05
                    ? ""
                    : StrCat(" Moving it to ", name(0), " would give about ",
                             RoughlyTimes(limit.speedup_if_moved), ", if it fitted."));
}

std::string WrongCeilingFinding(const Explanation& explanation) {
  const std::vector<const Point*> points = explanation.points();
  const Point* const highest = std::ranges::max(points, {}, &Point::share_of_best);
  if (!BeatsRoof(highest)) return "";
  return StrCat("A ceiling is wrong: ",
                Share(std::ranges::count_if(points, BeatsRoof), points.size(), "case"),
                " ran faster than the ceilings allow, and ", WorkText(highest->row), " reached ",
                Percent(highest->share_of_best()),
                " of the roof. The timings stand, but do not trust those verdicts; run the sweep "
                "again on a quiet machine, and report it if this stays.");
}

bool IsDoubtful(const Point* point) { return point->row.HasFlag(kUnsteadyFlag); }

std::string SteadinessFinding(const Explanation& explanation) {
  const std::vector<const Point*> points = explanation.points();
  const auto first = std::ranges::find_if(points, IsDoubtful);
  if (first == points.end()) return "";
  const Point& point = **first;
  const Roofs roofs = RoofsFor(TypicalCeilings(explanation.ceilings), point.cost);
  const Verdict verdict = Judge(point.cost, roofs, point.latency_s());
  return StrCat("The machine's own speed varied, so do not trust the software verdict in ",
                Counted(std::ranges::count_if(points, IsDoubtful), "case"),
                ". Its probes usually gave only ", ThreeDigits(roofs.flops_per_second / 1e9),
                " GFLOP/s and ", ThreeDigits(roofs.bytes_per_second / 1e9), " GB/s, against which ",
                WorkText(point.row), " is at ", Percent(verdict.roof_fraction),
                " of the roof, and its bound is ", verdict.bound, ".");
}

std::string BatchFinding(const Series& series) {
  const Point& first = series.points.front();
  const char* const before = first.row.Text(col::kRoof) == "overhead" ? "overhead" : "memory";
  std::string text = StrCat("At sequence length ", first.work.sequence_length, ", ");
  if (!series.compute_from_batch) {
    text += "no batch size up to 4096 makes compute the main limit.";
  } else if (*series.compute_from_batch == 1) {
    text += "compute outweighs memory from batch 1 on.";
  } else {
    StrAppend(&text, before, " gives way to compute at batch ", *series.compute_from_batch, ".");
  }
  if (series.points.size() < 2) return text;
  const std::string best = ThreeDigits(series.fastest().tokens_per_sec());
  const Point& last = series.points.back();
  if (!series.levels_off_at && &series.fastest() != &last) {
    return StrCat(text, " Throughput peaks at batch ", series.fastest().work.batch_size, ", with ",
                  best, " tokens/s, and is ", ThreeDigits(last.tokens_per_sec()), " at batch ",
                  last.work.batch_size, ".");
  }
  if (!series.levels_off_at) {
    return StrCat(text, " Throughput is still rising at batch ", last.work.batch_size, ", with ",
                  best, " tokens/s.");
  }
  return StrCat(text, " Throughput levels off from batch ",
                series.points[*series.levels_off_at].work.batch_size, ", and peaks at ", best,
                " tokens/s.");
}

std::string DecodeFinding(const Point& point) {
  if (point.latency_s() < point.cost.bytes() / point.roofs.bytes_per_second) {
    return StrCat("A step of ", WorkText(point.row), " moves ", HumanBytes(point.cost.bytes()),
                  " in ", HumanLatency(point.latency_s()), ", so the ceiling of ",
                  ThreeDigits(point.roofs.bytes_per_second / 1e9), " GB/s is too low.");
  }
  return StrCat("A step of ", WorkText(point.row), " moves ", HumanBytes(point.cost.bytes()),
                ", which at ", ThreeDigits(point.roofs.bytes_per_second / 1e9),
                " GB/s cannot take less than ",
                HumanLatency(point.cost.bytes() / point.roofs.bytes_per_second), ". It took ",
                HumanLatency(point.latency_s()), ".");
}

std::string ScalingFinding(const Explanation& explanation) {
  constexpr size_t kMostNamed = 3;
  size_t doublings = 0;
  std::vector<std::string> disagreements;
  for (const Series& series : explanation.series) {
    for (const Doubling& doubling : series.doublings) {
      if (!doubling.hardware_bound) continue;
      ++doublings;
      if (doubling.agrees()) continue;
      disagreements.push_back(StrCat(
          "at length ", series.points.front().work.sequence_length, ", batch ", doubling.batch_size,
          " took ", RoughlyTimes(doubling.measured), " as long as batch ", doubling.batch_size / 2,
          " while the floors grew ", RoughlyTimes(doubling.modelled)));
    }
  }
  if (doublings == 0)
    return "Scaling cannot check these verdicts: that takes a batch and its double, both above "
           "half of the roof.";
  if (disagreements.empty()) {
    return StrCat("Scaling agrees with these verdicts: in ",
                  Share(doublings, doublings, "doubling"),
                  " of the batch, the time grew as the floors did, within 25%.");
  }
  const std::string share = Share(disagreements.size(), doublings, "doubling");
  disagreements.resize(std::min(disagreements.size(), kMostNamed));
  return StrCat("Scaling disagrees with the verdicts in ", share,
                " of the batch, so trust those less: ", absl::StrJoin(disagreements, "; "), ".");
}

// Advice that would give less is left out.
constexpr double kLeastGain = 1.1;

std::string RemedyFinding(const Point& point, size_t most = 4) {
  const Remedies remedies = RemediesFor(point);
  const double fraction = point.roof_fraction();
  if (IsDoubtful(&point) || BeatsRoof(&point)) return "";
  // Far below the roof, the time goes to something that a better ceiling would not touch.
  if (point.row.Text(col::kBound) == "software") {
    return StrCat("To speed up ", WorkText(point.row), ": better software could give up to ",
                  RoughlyTimes(1 / fraction), " on this hardware, whose limit would then be ",
                  Printable(point.row.Text(col::kRoof)), ".");
  }
  const std::multimap<double, std::string, std::greater<>> gains = {
      {remedies.twice_the_compute, "twice the FLOP/s"},
      {remedies.twice_the_bandwidth, "twice the bandwidth"},
      {remedies.half_the_launch_cost, "half the launch cost"},
      {1 / fraction, "perfect software"}};
  std::vector<std::string> parts;
  for (const auto& [gain, remedy] : gains) {
    if (gain >= kLeastGain && parts.size() < most)
      parts.push_back(
          StrCat(remedy, parts.empty() ? " would give about " : " ", RoughlyTimes(gain)));
  }
  return StrCat("To speed up ", WorkText(point.row), ": ", absl::StrJoin(parts, ", "), ".");
}

// From the faster products alone, whatever the narrower weights would save besides.
std::string ArithmeticFinding(const Point& point, const Ceilings& ceilings) {
  std::string text;
  for (const auto& [name, rate] : ceilings.other_compute) {
    if (!name.starts_with(kComputeIn) || rate < 1.2 * ceilings.flops_per_second) continue;
    Roofs faster = point.roofs;
    faster.flops_per_second = rate;
    faster.float_share *= point.roofs.flops_per_second / rate;
    const double gain =
        FloorsOf(point.cost, point.roofs).sum() / FloorsOf(point.cost, faster).sum();
    if (gain < kLeastGain) continue;
    StrAppend(&text, text.empty() ? "This device has faster arithmetic than these cases used." : "",
              " In ", Printable(name.substr(kComputeIn.size())), " it multiplies at ",
              ThreeDigits(rate / 1e9), " GOP/s, which alone would give ", WorkText(point.row),
              " up to ", RoughlyTimes(gain), ".");
  }
  return text;
}

// Empty for a flag whose meaning is not known here.
std::string_view CauseOfFlag(std::string_view flag) {
  static const std::map<std::string_view, std::string_view> causes = {
      {"noisy", "the runs varied, so the median is less sure than ±10%"},
      {"contended", "other processes used the machine, which can look like slow software"},
      {"throttled", "heat or a quota held the device back, which can look like slow software"},
      {"power-capped", "the card's power limit lowered its clock, as is usual under full load"},
      {"parallel-gpus", "other cards of the machine may have been working"},
      {"apart", "it took no turns with some set-ups, so drift does not cancel between them"},
      {"mig", "the device is a part of a card, whose whole power is reported"},
      {"on-battery", "the machine ran on its battery, which often lowers its clocks"},
      {"above-roof", "it ran faster than the measured ceilings allow"},
      {"ceilings-contended",
       "the ceilings were measured beside other load, so the share of the roof is too high"},
      {kUnsteadyFlag, "the machine's own speed varied while the ceilings were measured"},
      {"unchecked", "the engine gave no logits to check against the reference"},
      {kVulkanCeilingsFlag, "Vulkan measured the ceilings, which the card's own back end may pass"},
      {kSeveralGpusFlag, "the engine spanned several cards"},
      {kCutShortFlag, "the load was plainly above a limit, and was ended early"},
      {kMissingInstructionsFlag,
       "that build of the engine lacks vector instructions which the CPU has; rebuild it for this "
       "CPU"},
      {kSpeculativeFlag, "the server proposed tokens ahead, so its steps were no plain ones"},
      {kQueuedFlag, "the server took the batch's requests after one another"},
      {kBufferedFlag, "the streams came in bursts, which hide when each token was made"},
      {kPartlyOnCpuFlag, "the engine may have kept some weights on the CPU"},
      {kWindowUnknownFlag, "the model's header does not say which layers have its window"},
      {"no-tokenizer", "the prompts were seeded token ids"},
      {"shape-only", "the family's usual arithmetic ran in place of the config's own"}};
  const auto found = causes.find(flag);
  return found != causes.end() ? found->second : "";
}

std::string FlagsFinding(const Explanation& explanation) {
  std::map<std::string, int64_t> counts;
  for (const Point* point : explanation.points()) {
    for (const std::string_view flag :
         absl::StrSplit(point->row.Text(col::kFlags), ',', absl::SkipEmpty())) {
      ++counts[Printable(flag)];
    }
  }
  if (counts.empty()) return "";
  const auto add_flag = [](std::string* text, const auto& entry) {
    const std::string_view cause = CauseOfFlag(entry.first);
    StrAppend(text, entry.second, " ", entry.first, cause.empty() ? "" : StrCat(" (", cause, ")"));
  };
  return StrCat("Flagged cases: ", absl::StrJoin(counts, ", ", add_flag), ".");
}

}  // namespace

std::string HeadingOf(const Explanation& explanation) {
  const ResultRow& row = explanation.series.front().points.front().row;
  return DeviceText(row) + ": " + Printable(row.Text(col::kPhase)) + " of " + SetupText(row);
}

std::vector<std::string> Findings(const Explanation& explanation) {
  const Point& smallest = explanation.smallest();
  const Point& largest = explanation.largest();
  std::vector<std::string> findings = {
      WrongCeilingFinding(explanation), LimitFinding(explanation), SteadinessFinding(explanation),
      CeilingsFinding(explanation.ceilings), BatchFinding(explanation.series.front())};
  findings.push_back(SplitFinding(smallest, explanation.places));
  if (smallest.work.phase == Phase::kDecode && explanation.places.empty())
    findings.push_back(DecodeFinding(smallest));
  findings.push_back(ScalingFinding(explanation));
  findings.push_back(RemedyFinding(smallest));
  if (&largest != &smallest) findings.push_back(RemedyFinding(largest));
  findings.push_back(ArithmeticFinding(largest, explanation.ceilings));
  findings.push_back(FlagsFinding(explanation));
  std::erase(findings, "");
  return findings;
}

std::string BriefFinding(const Explanation& explanation) {
  if (std::string wrong = WrongCeilingFinding(explanation); !wrong.empty()) return wrong;
  std::set<std::string> caveats;
  for (const Point* point : explanation.points()) caveats.merge(CaveatsOf(point->row));
  std::vector<std::string> sentences = {
      LimitFinding(explanation), SplitFinding(explanation.smallest(), explanation.places),
      std::ranges::any_of(explanation.points(), IsDoubtful)
          ? "The machine's own speed varied, so do not trust the software verdict."
          : RemedyFinding(explanation.smallest(), 1),
      caveats.empty() ? "" : Printable("Flagged: " + absl::StrJoin(caveats, ", ") + ".")};
  std::erase(sentences, "");
  return absl::StrJoin(sentences, " ");
}

std::vector<std::string> FindingsOfBorrowers(const Rows& rows) {
  std::vector<std::string> findings;
  for (const Rows& alike :
       GroupRows(rows, {col::kCeilingBasis, col::kPhase, col::kRoof, col::kCostNote})) {
    const ResultRow& first = alike.front();
    const std::string cases =
        StrCat(Counted(std::ssize(alike), "case"), " of ", Printable(first.Text(col::kPhase)));
    if (!first.Number(col::kRoofFraction)) {
      findings.push_back(StrCat("No verdict for ", cases, " of ",
                                Printable(first.Text(col::kModel)), ": ",
                                Printable(first.Text(col::kCostNote)), "."));
      continue;
    }
    const auto [least, most] = std::ranges::minmax(
        alike, {}, [](const ResultRow& row) { return row.Number(col::kRoofFraction); });
    const std::string low = Shown(least, col::kRoofFraction, Percent);
    const std::string high = Shown(most, col::kRoofFraction, Percent);
    findings.push_back(StrCat("In ", cases, ", the roof is ", Printable(first.Text(col::kRoof)),
                              ", and the engine reaches ", low, low == high ? "" : " to " + high,
                              first.Text(col::kCeilingBasis) == kDatasheetBasis
                                  ? " of what the datasheet allows."
                                  : " of what a like card was measured to allow."));
  }
  const auto any = [&](const Column& column, const char* value) {
    return std::ranges::any_of(rows,
                               [&](const ResultRow& row) { return row.Text(column) == value; });
  };
  if (any(col::kCeilingBasis, kDatasheetBasis))
    findings.emplace_back(
        "No probe has run on this device. No software reaches a datasheet, so its share is no "
        "verdict on the engine.");
  if (any(col::kCostBasis, "estimate"))
    findings.emplace_back(
        "Costs marked ~ are estimates, from a published shape and the file's size; `import "
        "--model-file` gives exact ones.");
  return findings;
}

}  // namespace ridgeline
