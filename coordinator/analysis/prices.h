#pragma once

#include <optional>
#include <string>
#include <vector>

#include "coordinator/analysis/result_row.h"
#include "coordinator/analysis/table.h"

namespace ridgeline {

struct Price {
  std::string device_name;  // Or a shell's pattern for it.
  double hourly = 0;        // The rent, or the purchase spread over its years.
  double kwh_price = 0;
  std::optional<double> watts;  // Of all that the purchase bought.
};
using Prices = std::vector<Price>;

inline constexpr const char* kCostColumn = "cost_per_million_tokens";

struct Costing {
  Cell cost;  // Of a million output tokens, at full use.
  Cell note;  // Why that is NULL, or what it leaves out.
};

// Those whose rate is of output tokens.
std::vector<std::string> PricedPhases();

// For a result, or a derived row with its `device_name`, `tokens_per_sec`, `flags` and energy.
Costing CostingOf(const ResultRow& row, const Prices& prices);

// Adds both as columns, and a note that names the devices with no price.
void AddCosts(const Prices& prices, Table& table);

}  // namespace ridgeline
