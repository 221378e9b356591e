#include "coordinator/analysis/aggregates.h"

#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_split.h>

#include <cmath>
#include <functional>

#include "common/text/text.h"
#include "coordinator/analysis/groups.h"

namespace ridgeline {
namespace {

const Columns kFigures = {
    "results",          "devices", "shared_cases", "statistic",          col::kLatencyS,
    col::kTokensPerSec, "of_best", "spread",       col::kJoulesPerToken, col::kPowerScope};

std::vector<const Group*> AllOf(const std::vector<Group>& groups) {
  std::vector<const Group*> all(groups.size());
  std::ranges::transform(groups, all.begin(), [](const Group& group) { return &group; });
  return all;
}

// One group's figures in its league.
class Standing {
 public:
  Standing(const Observations& observations, const Group& group, const League& league, bool medians)
      : group_(&group), league_(&league), medians_(medians) {
    rate_ = GeometricMeanOf(group, league.cases, RateFor(medians));
    for (const int number : league.cases) {
      for (const Observation* result : group.cases.at(number)) {
        by_hardware_[observations.At(*result, "hardware")].cases[number].push_back(result);
        scopes_.insert(observations.At(*result, col::kPowerScope));
        caveats_.insert(observations.At(*result, "caveats"));
      }
    }
    for (const Observation* result : group.fallen)
      caveats_.insert(observations.At(*result, "caveats"));
  }

  const Group& group() const { return *group_; }
  double rate() const { return rate_; }

  const League& league() const { return *league_; }

  // Of the results behind its figures, and of those that were left out since they do not stand.
  Cell Flags() const {
    std::set<std::string> flags;
    for (const Cell& caveats : caveats_) {
      const std::set<std::string> own = absl::StrSplit(ExactText(caveats), ',', absl::SkipEmpty());
      flags.insert(own.begin(), own.end());
    }
    return TextOrNull(absl::StrJoin(flags, ","));
  }

  // For kFigures.
  std::vector<Cell> Cells(double best_rate) const {
    const std::vector<int>& cases = league_->cases;
    // Energy that was counted over unlike parts of machines has no mean.
    const bool one_scope = scopes_.size() == 1;
    return {group_->results,
            CountOrNull(std::ssize(by_hardware_)),
            std::ssize(cases),
            cases.empty() ? Cell() : Cell(medians_ ? "median" : "mean"),
            FigureCell(GeometricMeanOf(
                *group_, cases, medians_ ? &Observation::latency_s : &Observation::latency_mean_s)),
            FigureCell(rate_),
            FigureCell(rate_ / best_rate),
            FigureCell(Spread()),
            FigureCell(one_scope ? GeometricMeanOf(*group_, cases, &Observation::joules_per_token)
                                 : NAN),
            one_scope         ? *scopes_.begin()
            : scopes_.empty() ? Cell()
                              : Cell("mixed")};
  }

 private:
  // How much faster its fastest device is than its slowest, on the same cases.
  double Spread() const {
    std::vector<int> common = league_->cases;
    for (const auto& [hardware, own] : by_hardware_)
      std::erase_if(common, [&](int number) { return !own.cases.contains(number); });
    if (by_hardware_.size() < 2 || common.empty()) return NAN;
    std::set<double> rates;
    for (const auto& [hardware, own] : by_hardware_)
      rates.insert(GeometricMeanOf(own, common, RateFor(medians_)));
    return *rates.rbegin() / *rates.begin() - 1;
  }

  const Group* group_;
  const League* league_;
  bool medians_;
  double rate_;
  std::map<Cell, Group> by_hardware_;
  std::set<Cell> scopes_;
  std::set<Cell> caveats_;
};

// `lead` gives the cells before the figures, for a standing and its rank. `order` sorts a league.
template <typename Lead, typename Order>
Table TableOf(const Observations& observations, const std::vector<League>& leagues,
              const Columns& leading, const Lead& lead, const Order& order) {
  Table table{.columns = {"league"}, .detail = {"statistic"}};
  table.columns.insert(table.columns.end(), leading.begin(), leading.end());
  table.columns.insert(table.columns.end(), kFigures.begin(), kFigures.end());
  const bool adds_flags = std::ranges::count(leading, col::kFlags.name) == 0;
  if (adds_flags) table.columns.emplace_back(col::kFlags);
  bool any_means = false;
  for (const League& league : leagues) {
    const bool medians = HaveMedians(league);
    any_means = any_means || !medians;
    std::vector<Standing> standings;
    double best = 0;
    for (const Group* group : league.groups)
      best = std::max(best, standings.emplace_back(observations, *group, league, medians).rate());
    std::ranges::stable_sort(standings, order);
    int64_t rank = 0;
    for (const Standing& standing : standings) {
      std::vector<Cell>& row = table.rows.emplace_back(lead(standing, ++rank));
      row.emplace(row.begin(), &league - leagues.data() + 1);
      for (const Cell& cell : standing.Cells(best)) row.push_back(cell);
      if (adds_flags) row.push_back(standing.Flags());
    }
  }
  if (leagues.size() != 1) {
    table.notes.emplace_back(
        "Figures are geometric means over the cases that a league shares. Do not compare across "
        "leagues.");
  } else if (!leagues[0].cases.empty()) {
    table.notes.push_back("Figures are geometric means over the " +
                          Counted(std::ssize(leagues[0].cases), "case") + " that all rows share.");
  }
  if (any_means)
    table.notes.emplace_back(
        "Imported rates are of mean latencies, so their league uses means throughout.");
  if (std::ranges::any_of(observations.all(), std::not_fn(&Observation::ok)))
    table.notes.emplace_back(
        "A result is left out if its case has failed since, or if over 1% of its requests failed.");
  if (leagues.size() == 1) table.detail.emplace_back("league");
  return table;
}

// Of those that share no case, the ones that were measured more count.
Group Fastest(const std::vector<Group>& rivals) {
  const League league = FormLeagues(AllOf(rivals)).front();
  const auto rate = RateFor(HaveMedians(league));
  return *std::ranges::max(league.groups, {}, [&](const Group* group) {
    return GeometricMeanOf(*group, league.cases, rate);
  });
}

// The keys in which each model may be run its own way.
const Columns kChoices = {col::kPrecision,   col::kKvType,   col::kDraft,
                          col::kDraftTokens, col::kSparsity, col::kPowerLimitW};

// One group of a device's groups, which differ in those: each model is from its fastest.
Group WithBestChoices(const Observations& observations, const std::vector<const Group*>& choices) {
  Group merged{.example = choices.front()->example};
  std::map<std::vector<Cell>, std::vector<Group>> by_model;
  for (const Group* choice : choices) {
    merged.fallen.insert(merged.fallen.end(), choice->fallen.begin(), choice->fallen.end());
    std::map<std::vector<Cell>, Group> parts;
    for (const auto& [number, results] : choice->cases)
      parts[observations.SelectCase(*results.front(), {col::kModel, "variant"})].cases[number] =
          results;
    for (auto& [model, part] : parts) by_model[model].push_back(std::move(part));
  }
  for (const auto& [model, parts] : by_model) merged.cases.merge(Fastest(parts).cases);
  merged.results = std::ssize(merged.fallen);
  for (const auto& [number, results] : merged.cases) merged.results += std::ssize(results);
  return merged;
}

// A piece's devices are ranked as all devices are, so that the two rankings agree.
std::vector<Group> BestOfEachHardware(const Observations& observations) {
  const Grouping grouping = GroupObservations(observations, Union({"device"}, kChoices));
  const Columns of_device = Without(grouping.columns, kChoices);
  std::map<Cell, std::vector<Group>> by_hardware;
  for (const auto& choices : GroupBy(AllOf(grouping.groups), [&](const Group* group) {
         return observations.Select(*group->example, of_device);
       })) {
    by_hardware[observations.At(*choices.front()->example, "hardware")].push_back(
        WithBestChoices(observations, choices));
  }
  std::vector<Group> best(by_hardware.size());
  std::ranges::transform(by_hardware, best.begin(),
                         [](const auto& entry) { return Fastest(entry.second); });
  return best;
}

// The values that the results behind a standing's figures have in a column.
std::set<Cell> ValuesBehind(const Observations& observations, const Standing& standing,
                            const std::string& column) {
  std::set<Cell> values;
  for (const int number : standing.league().cases)
    values.insert(observations.At(*standing.group().cases.at(number).front(), column));
  if (values.empty()) values.insert(observations.At(*standing.group().example, column));
  return values;
}

// "none,fp16", or "4 precisions"
Cell AsOneCell(const std::set<Cell>& values, const std::string& column) {
  if (values.size() == 1) return *values.begin();
  constexpr size_t kMostListed = 3;
  if (values.size() > kMostListed) return Counted(std::ssize(values), column);
  return absl::StrJoin(values, ",", [](std::string* text, const Cell& value) {
    *text += value.index() == 0 ? kNone : ExactText(value);
  });
}

// "lab/cpu:cpu, 2 threads"
std::string Heading(const Observations& observations, const Grouping& grouping,
                    const Group& group) {
  const std::string id = ExactText(observations.At(*group.example, col::kDeviceId));
  const bool id_tells =
      !id.empty() && std::ranges::all_of(grouping.groups, [&](const Group& other) {
        return other.key[0] == group.key[0] ||
               observations.At(*other.example, col::kDeviceId) != Cell(id);
      });
  std::string heading = id_tells ? id : ExactText(group.key[0]);
  for (size_t i = 1; i < group.key.size(); ++i) {
    if (group.key[i].index() != 0)
      absl::StrAppend(&heading, ", ",
                      grouping.columns[i] == col::kThreads
                          ? Counted(std::get<int64_t>(group.key[i]), "thread")
                          : ExactText(group.key[i]));
  }
  return heading;
}

absl::StatusOr<size_t> FindBaseline(const Grouping& grouping, const Columns& headings,
                                    const std::string& baseline) {
  std::vector<size_t> fitting;
  for (size_t i = 0; i < headings.size(); ++i) {
    if (baseline.empty() || headings[i] == baseline) return i;
    if (absl::StrContainsIgnoreCase(ExactText(grouping.groups[i].key[0]) + "\n" + headings[i],
                                    baseline))
      fitting.push_back(i);
  }
  if (fitting.size() == 1) return fitting[0];
  return absl::InvalidArgumentError(
      absl::StrCat("--baseline '", baseline, "' fits ", Counted(std::ssize(fitting), "device"),
                   "; give one of:\n  ", absl::StrJoin(headings, "\n  ")));
}

}  // namespace

Table Aggregate(const Observations& observations, const Columns& columns) {
  const Grouping grouping = GroupObservations(observations, columns);
  Table table = TableOf(
      observations, FormLeagues(AllOf(grouping.groups)), grouping.columns,
      [](const Standing& standing, int64_t) { return standing.group().key; },
      [](const Standing& a, const Standing& b) { return a.group().key < b.group().key; });
  if (grouping.columns.size() > columns.size()) {
    table.notes.push_back("Also grouped by " +
                          absl::StrJoin(grouping.columns.begin() + std::ssize(columns),
                                        grouping.columns.end(), " and ") +
                          ", to keep unlike setups apart.");
  }
  return table;
}

Table Rank(const Observations& observations, Contender contender) {
  const bool best = contender == Contender::kBestOfHardware;
  const std::vector<Group> groups =
      best ? BestOfEachHardware(observations) : GroupObservations(observations, {"device"}).groups;
  const Columns of_device = {"device",         col::kDeviceName, col::kDeviceId,
                             col::kHardwareId, col::kDeviceKind, col::kBackend};
  const Columns of_setup =
      Union({col::kThreads, col::kKernels, col::kEngine}, Without(SetupColumns(), {col::kModel}));
  const auto lead = [&](const Standing& standing, int64_t rank) {
    std::vector<Cell> cells = observations.Select(*standing.group().example, of_device);
    cells.insert(cells.begin(), standing.league().cases.empty() ? Cell() : Cell(rank));
    for (const std::string& column : of_setup)
      cells.push_back(AsOneCell(ValuesBehind(observations, standing, column), column));
    return cells;
  };
  Table table =
      TableOf(observations, FormLeagues(AllOf(groups)), Union(Union({"rank"}, of_device), of_setup),
              lead, [](const Standing& a, const Standing& b) { return a.rate() > b.rate(); });
  table.detail.insert(table.detail.end(), {"results", "devices", col::kLatencyS});
  table.detail.insert(table.detail.end(), of_device.begin() + 1, of_device.end());
  for (const std::string& column : of_setup) {
    // These follow from the precision, unless they vary within one.
    const bool follows = column == col::kQuantization || column == col::kKvType;
    const bool tells =
        follows ? Varies(observations, column, {col::kPrecision, col::kSource})
                : Varies(observations, column, {}) || (best && column == col::kPrecision);
    if (!tells) table.detail.push_back(column);
  }
  return table;
}

absl::StatusOr<Table> Pivot(const Observations& observations, const std::string& baseline) {
  const Grouping grouping = GroupObservations(observations, {"device"});
  const Columns described =
      Union(Union({col::kModel, col::kWeights, col::kPhase, col::kPrecision, col::kQuantization},
                  WorkColumns()),
            Without(CaseColumns(), {col::kKernels, col::kThreads, col::kEngine}));
  Table table{.columns = described, .detail = {col::kWeights, col::kModelDigest}};
  if (grouping.groups.empty()) return table;
  Columns headings;
  std::map<int, const Observation*> cases;
  for (const Group& group : grouping.groups) {
    headings.push_back(Heading(observations, grouping, group));
    for (const auto& [number, results] : group.cases) cases.emplace(number, results.front());
  }
  const absl::StatusOr<size_t> base = FindBaseline(grouping, headings, baseline);
  if (!base.ok()) return base.status();
  for (size_t i = 0; i < headings.size(); ++i) {
    table.columns.push_back(headings[i]);
    if (i != *base) table.columns.push_back(headings[i] + " speedup");
  }
  table.devices = headings;
  const Group& reference = grouping.groups[*base];
  bool any_means = false;
  for (const auto& [number, example] : cases) {
    if (observations.At(*example, "variant") != Cell(int64_t{0})) table.detail.clear();
    std::vector<Cell>& row = table.rows.emplace_back(observations.Select(*example, described));
    League runners{.cases = {number}};
    for (const Group& group : grouping.groups) {
      if (group.cases.contains(number)) runners.groups.push_back(&group);
    }
    const bool medians = HaveMedians(runners);
    any_means = any_means || !medians;
    const auto rate_of = [&](const Group& group) {
      return group.cases.contains(number) ? MedianOf(group.cases.at(number), RateFor(medians))
                                          : NAN;
    };
    for (const Group& group : grouping.groups) {
      row.push_back(FigureCell(rate_of(group)));
      if (&group != &reference) row.push_back(FigureCell(rate_of(group) / rate_of(reference)));
    }
  }
  std::ranges::sort(table.rows);
  for (size_t i = 0; i < headings.size(); ++i) {
    League own{.groups = {&grouping.groups[i]}};
    for (const auto& [number, results] : grouping.groups[i].cases) own.cases.push_back(number);
    const Cell flags = Standing(observations, grouping.groups[i], own, false).Flags();
    if (flags.index() != 0)
      table.notes.push_back(headings[i] + " has results flagged " + ExactText(flags) + ".");
  }
  table.notes.push_back("Tokens a second, and the speed-up over " + headings[*base] + ".");
  if (any_means)
    table.notes.emplace_back(
        "Imported rates are of mean latencies, so their rows use means throughout.");
  return table;
}

}  // namespace ridgeline
