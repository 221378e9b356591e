#include "coordinator/analysis/prices.h"

#include <absl/strings/match.h>
#include <absl/strings/str_join.h>
#include <fnmatch.h>

#include <algorithm>
#include <set>

namespace ridgeline {
namespace {

constexpr const char* kNoPrice = "no price";

// A whole name wins over a pattern, and an earlier pattern over a later.
const Price* PriceOf(const std::string& name, const Prices& prices) {
  auto found = std::ranges::find_if(
      prices, [&](const Price& price) { return absl::EqualsIgnoreCase(price.device_name, name); });
  if (found == prices.end())
    found = std::ranges::find_if(prices, [&](const Price& price) {
      return fnmatch(price.device_name.c_str(), name.c_str(), FNM_CASEFOLD) == 0;
    });
  return found == prices.end() ? nullptr : &*found;
}

}  // namespace

Costing CostingOf(const ResultRow& row, const Prices& prices) {
  const Price* const price = PriceOf(row.Text("device_name"), prices);
  if (price == nullptr) return {.note = kNoPrice};
  const std::optional<double> rate = row.Number("tokens_per_sec");
  if (!rate) return {};
  const std::string phase = row.Text("phase");
  if (phase == Name(Phase::kForward) || phase.starts_with(Name(Phase::kPrefill)))
    return {.note = "no output tokens"};
  const std::optional<double> joules = row.Number("joules_per_token");
  const std::optional<double> watts = joules ? *joules * *rate : price->watts;
  if (!watts && price->kwh_price > 0) return {.note = "no watts"};
  const double hourly = price->hourly + watts.value_or(0) / 1000 * price->kwh_price;
  return {hourly / (*rate * 3600) * 1e6};
}

void AddCosts(const Prices& prices, Table& table) {
  const ColumnIndex index(table.columns);
  std::set<std::string> unpriced;
  for (std::vector<Cell>& cells : table.rows) {
    const ResultRow row(index, cells);
    const auto [cost, note] = CostingOf(row, prices);
    if (note == Cell(kNoPrice))
      unpriced.insert(row.Text("device_name").empty() ? "an unnamed device"
                                                      : row.Text("device_name"));
    cells.insert(cells.end(), {cost, note});
  }
  table.columns.insert(table.columns.end(), {kCostColumn, "price_note"});
  table.notes.emplace_back(
      "The cost is of a million output tokens, at full use, in the prices' currency.");
  if (!unpriced.empty())
    table.notes.push_back("No price for: " + absl::StrJoin(unpriced, "; ") + ".");
}

}  // namespace ridgeline
