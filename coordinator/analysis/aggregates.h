#pragma once

#include <absl/status/statusor.h>

#include "coordinator/analysis/observations.h"
#include "coordinator/analysis/table.h"

// Figures for groups of results, always over the cases that the groups share. Groups that share
// none are in different leagues, and must not be compared.
namespace ridgeline {

// A row for each distinct value of `columns`.
Table Aggregate(const Observations& observations, const Columns& columns);

enum class Contender {
  kDevice,
  kBestOfHardware,  // Each piece of hardware once, at its fastest back end, precision and setup.
};

// From the fastest.
Table Rank(const Observations& observations, Contender contender);

// A row for each case, and for each device its tokens a second and its speed-up over `baseline`:
// part of a device's name or id, or empty for the first. InvalidArgument: not just one fits.
absl::StatusOr<Table> Pivot(const Observations& observations, const std::string& baseline);

}  // namespace ridgeline
