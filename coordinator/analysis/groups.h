#pragma once

#include <map>
#include <string>
#include <vector>

#include "coordinator/analysis/observations.h"

// Sorts results into groups, and each group's into cases that mean the same in every group.
namespace ridgeline {

struct Group {
  std::vector<Cell> key;
  const Observation* example = nullptr;
  int64_t results = 0;
  std::map<int, std::vector<const Observation*>> cases;  // The results that stand, by case number.
  std::vector<const Observation*> fallen;                // The others.
};

struct Grouping {
  // Those that were asked for, and then any that it takes to keep unlike setups of a device apart.
  Columns columns;
  std::vector<Group> groups;  // Sorted by key.
};

// A case is what `columns` leave open. It includes the device, unless they choose among devices.
Grouping GroupObservations(const Observations& observations, Columns columns);

// Whether two results that stand and agree in `within` differ in `column`.
bool Varies(const Observations& observations, const std::string& column,
            const std::vector<std::string>& within);

// Groups that have cases in common, and those cases.
struct League {
  std::vector<const Group*> groups;
  std::vector<int> cases;
};

// Puts each group in the first league with which it still shares a case, from the group with the
// most cases down. Groups with no case come last, in a league with none.
std::vector<League> FormLeagues(std::vector<const Group*> groups);

// The median of a figure over some results. NaN if any of them lacks it.
double MedianOf(const std::vector<const Observation*>& results, double Observation::* figure);
double GeometricMeanOf(const Group& group, const std::vector<int>& cases,
                       double Observation::* figure);

// Whether all of these have medians. Otherwise means must be set beside means.
bool HaveMedians(const League& league);
inline double Observation::* RateFor(bool medians) {
  return medians ? &Observation::tokens_per_sec : &Observation::mean_tokens_per_sec;
}

// NULL for NaN.
Cell FigureCell(double figure);

}  // namespace ridgeline
