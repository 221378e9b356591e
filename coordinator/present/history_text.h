#pragma once

#include "coordinator/analysis/history.h"
#include "coordinator/analysis/table.h"

namespace ridgeline {

Table TableOfChanges(const LastingChanges& changes);

// For a person: a table for each set-up on each device, and what else changed below it.
std::string ChangeTables(const LastingChanges& changes);

std::string HistorySummary(const Histories& histories, const LastingChanges& changes,
                           double margin);

}  // namespace ridgeline
