#include "coordinator/analysis/aggregates.h"

#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>

#include <cmath>

#include "common/text/text.h"
#include "coordinator/analysis/groups.h"

namespace ridgeline {
namespace {

using Names = std::vector<std::string>;

const Names kFigures = {"results",          "devices",        "shared_cases", "statistic",
                        "latency_s",        "tokens_per_sec", "of_best",      "spread",
                        "joules_per_token", "power_scope"};

std::vector<const Group*> AllOf(const Grouping& grouping) {
  std::vector<const Group*> groups(grouping.groups.size());
  std::ranges::transform(grouping.groups, groups.begin(),
                         [](const Group& group) { return &group; });
  return groups;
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
        scopes_.insert(observations.At(*result, "power_scope"));
      }
    }
  }

  const Group& group() const { return *group_; }
  double rate() const { return rate_; }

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
};

// `lead` gives the cells before the figures, for a group and its rank. `order` sorts a league.
template <typename Lead, typename Order>
Table TableOf(const Observations& observations, const std::vector<League>& leagues,
              const Names& leading, const Lead& lead, const Order& order) {
  Table table{.columns = {"league"}, .detail = {"statistic"}};
  table.columns.insert(table.columns.end(), leading.begin(), leading.end());
  table.columns.insert(table.columns.end(), kFigures.begin(), kFigures.end());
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
      std::vector<Cell>& row = table.rows.emplace_back(lead(standing.group(), ++rank));
      row.emplace(row.begin(), &league - leagues.data() + 1);
      for (const Cell& cell : standing.Cells(best)) row.push_back(cell);
    }
  }
  table.notes.emplace_back(leagues.size() == 1 ? "Figures are geometric means over the " +
                                                     Counted(std::ssize(leagues[0].cases), "case") +
                                                     " that all rows share."
                                               : "Figures are geometric means over the cases that "
                                                 "a league shares. Do not compare across leagues.");
  if (any_means)
    table.notes.emplace_back(
        "Imported rates are of mean latencies, so their league uses means throughout.");
  if (leagues.size() == 1) table.detail.emplace_back("league");
  return table;
}

// Of two setups that share no case, the one that was measured more.
bool Beats(const Group& challenger, const Group& holder) {
  const std::vector<League> leagues = FormLeagues({&challenger, &holder});
  if (leagues.size() > 1) return challenger.cases.size() > holder.cases.size();
  const auto rate = RateFor(HaveMedians(leagues[0]));
  return GeometricMeanOf(challenger, leagues[0].cases, rate) >
         GeometricMeanOf(holder, leagues[0].cases, rate);
}

std::vector<const Group*> BestOfEachHardware(const Observations& observations,
                                             const Grouping& grouping) {
  std::map<Cell, const Group*> best;
  for (const Group& group : grouping.groups) {
    const Group*& holder = best[observations.At(*group.example, "hardware")];
    if (holder == nullptr || Beats(group, *holder)) holder = &group;
  }
  std::vector<const Group*> groups(best.size());
  std::ranges::transform(best, groups.begin(), [](const auto& entry) { return entry.second; });
  return groups;
}

// "lab/cpu:cpu, 2 threads"
std::string Heading(const Observations& observations, const Grouping& grouping,
                    const Group& group) {
  const std::string id = ExactText(observations.At(*group.example, "device_id"));
  std::string heading = id.empty() ? ExactText(group.key[0]) : id;
  for (size_t i = 1; i < group.key.size(); ++i) {
    if (group.key[i].index() != 0)
      absl::StrAppend(&heading, ", ",
                      grouping.columns[i] == "threads"
                          ? Counted(std::get<int64_t>(group.key[i]), "thread")
                          : ExactText(group.key[i]));
  }
  return heading;
}

absl::StatusOr<size_t> FindBaseline(const Grouping& grouping, const Names& headings,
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

Table Aggregate(const Observations& observations, const Names& columns) {
  const Grouping grouping = GroupObservations(observations, columns);
  Table table = TableOf(
      observations, FormLeagues(AllOf(grouping)), grouping.columns,
      [](const Group& group, int64_t) { return group.key; },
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
  const Grouping grouping =
      GroupObservations(observations, best ? Names{"device", "precision"} : Names{"device"});
  const Names described = {"device",      "device_name", "device_id",   "hardware_id",
                           "device_kind", "backend",     "threads",     "kernels",
                           "engine",      "precision",   "quantization"};
  const Names shown(described.begin(), described.end() - (best ? 0 : 2));
  Names leading = shown;
  leading.insert(leading.begin(), "rank");
  const auto lead = [&](const Group& group, int64_t rank) {
    std::vector<Cell> cells = observations.Select(*group.example, shown);
    cells.emplace(cells.begin(), rank);
    return cells;
  };
  Table table = TableOf(
      observations,
      FormLeagues(best ? BestOfEachHardware(observations, grouping) : AllOf(grouping)), leading,
      lead, [](const Standing& a, const Standing& b) { return a.rate() > b.rate(); });
  table.detail.insert(table.detail.end(), {"results", "devices", "latency_s"});
  std::ranges::copy_if(shown, std::back_inserter(table.detail), [&](const std::string& name) {
    return std::ranges::count(grouping.columns, name) == 0;
  });
  return table;
}

absl::StatusOr<Table> Pivot(const Observations& observations, const std::string& baseline) {
  const Grouping grouping = GroupObservations(observations, {"device"});
  const Names described =
      LedBy(LedBy({"model", "weights", "phase", "precision", "quantization"}, ShapeColumns()),
            Without(CaseColumns(), {"kernels", "threads", "engine"}));
  Table table{.columns = described, .detail = {"weights", "model_digest"}};
  if (grouping.groups.empty()) return table;
  Names headings;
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
  table.notes.push_back("Tokens a second, and the speed-up over " + headings[*base] + ".");
  if (any_means)
    table.notes.emplace_back(
        "Imported rates are of mean latencies, so their rows use means throughout.");
  return table;
}

}  // namespace ridgeline
