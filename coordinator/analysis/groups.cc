#include "coordinator/analysis/groups.h"

#include <cmath>
#include <functional>

#include "measure/statistics.h"

namespace ridgeline {
namespace {

bool HasAny(const Columns& columns, const Columns& names) {
  return std::ranges::any_of(
      names, [&](const std::string& name) { return std::ranges::count(columns, name) > 0; });
}

Columns ColumnsOfACase(const Columns& grouped, bool by_device) {
  // `variant` stands for the weights and their digest.
  Columns columns = Union({"variant"}, Without(CaseColumns(), {col::kWeights, col::kModelDigest}));
  columns = by_device ? Without(columns, {col::kThreads, col::kKernels, col::kEngine})
                      : Union({"device"}, columns);
  columns = Without(columns, grouped);
  if (HasAny(grouped, {col::kWeights, col::kModelDigest})) std::erase(columns, "variant");
  return columns;
}

}  // namespace

bool Varies(const Observations& observations, const std::string& column, const Columns& within) {
  absl::flat_hash_map<std::vector<Cell>, Cell> seen;
  return std::ranges::any_of(observations.all(), [&](const Observation& one) {
    const Cell value = observations.At(one, column);
    return one.ok && seen.emplace(observations.Select(one, within), value).first->second != value;
  });
}

Grouping GroupObservations(const Observations& observations, Columns columns) {
  const bool by_device = HasAny(
      columns, {"device", col::kAgent, col::kLabels, col::kHardwareId, col::kDeviceId,
                col::kDeviceName, col::kDeviceKind, col::kVendor, col::kBackend, col::kSource});
  const auto add_if_it_varies = [&](const std::string& column, const Columns& within) {
    if (!HasAny(columns, {column}) && Varies(observations, column, within))
      columns.emplace_back(column);
  };
  if (by_device) {
    // Unlike machines may have had one host name.
    for (const std::string& id : Columns{col::kDeviceId, col::kHardwareId}) {
      if (HasAny(columns, {id}) && Varies(observations, "hardware", {id}))
        add_if_it_varies(col::kDeviceName, {id});
    }
    // Unlike devices may have unlike thread counts, but like ones must be used alike.
    for (const std::string& column : Columns{col::kBackend, col::kThreads}) {
      Columns within = columns;
      within.emplace_back(col::kDeviceName);
      add_if_it_varies(column, within);
    }
    add_if_it_varies(col::kKernels, {});
    // Imported rows have none, and are devices of their own.
    add_if_it_varies(col::kEngine, {col::kSource});
    add_if_it_varies(col::kSettings, {col::kEngine});
  }
  if (HasAny(columns, {col::kPrecision})) add_if_it_varies(col::kQuantization, {col::kPrecision});
  if (HasAny(columns, {col::kModel, col::kWeights}))
    add_if_it_varies(col::kModelDigest, {col::kModel, col::kWeights});

  Grouping grouping{columns};
  const Columns case_columns = ColumnsOfACase(columns, by_device);
  std::map<std::vector<Cell>, Group> groups;
  absl::flat_hash_map<std::vector<Cell>, int> numbers;
  for (const Observation& one : observations.all()) {
    Group& group = groups[observations.Select(one, columns)];
    group.example = &one;
    ++group.results;
    if (!one.ok) group.fallen.push_back(&one);
    if (one.ok)
      group
          .cases[numbers.emplace(observations.SelectCase(one, case_columns), numbers.size())
                     .first->second]
          .push_back(&one);
  }
  for (auto& [key, group] : groups) {
    group.key = key;
    grouping.groups.push_back(std::move(group));
  }
  return grouping;
}

std::vector<League> FormLeagues(std::vector<const Group*> groups) {
  std::ranges::stable_sort(groups, std::greater(),
                           [](const Group* group) { return group->cases.size(); });
  std::vector<League> leagues;
  for (const Group* group : groups) {
    const auto has = [&](int number) { return group->cases.contains(number); };
    auto league = std::ranges::find_if(leagues, [&](const League& one) {
      return group->cases.empty() ? one.cases.empty() : std::ranges::any_of(one.cases, has);
    });
    if (league == leagues.end()) {
      league = leagues.emplace(league);
      for (const auto& [number, results] : group->cases) league->cases.push_back(number);
    }
    std::erase_if(league->cases, std::not_fn(has));
    league->groups.push_back(group);
  }
  return leagues;
}

double MedianOf(const std::vector<const Observation*>& results, double Observation::* figure) {
  std::vector<double> values;
  for (const Observation* result : results) {
    if (std::isnan(result->*figure)) return NAN;
    values.push_back(result->*figure);
  }
  return Median(std::move(values));
}

double GeometricMeanOf(const Group& group, const std::vector<int>& cases,
                       double Observation::* figure) {
  double sum = 0;
  for (const int number : cases) sum += std::log(MedianOf(group.cases.at(number), figure));
  return cases.empty() ? NAN : std::exp(sum / cases.size());
}

bool HaveMedians(const League& league) {
  return std::ranges::all_of(league.groups, [&](const Group* group) {
    return std::ranges::all_of(league.cases, [&](int number) {
      return std::ranges::all_of(group->cases.at(number), &Observation::has_median);
    });
  });
}

Cell FigureCell(double figure) { return std::isfinite(figure) ? Cell(figure) : Cell(); }

}  // namespace ridgeline
