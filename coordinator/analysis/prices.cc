#include "coordinator/analysis/prices.h"

#include <absl/strings/match.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_split.h>
#include <fnmatch.h>

#include <algorithm>
#include <set>

#include "coordinator/analysis/row_flags.h"

namespace ridgeline {
namespace {

constexpr const char* kNoPrice = "no price";

const Price* NamedPrice(std::string_view name, const Prices& prices) {
  const auto found = std::ranges::find_if(
      prices, [&](const Price& price) { return absl::EqualsIgnoreCase(price.device_name, name); });
  return found == prices.end() ? nullptr : &*found;
}

// A whole name wins over a pattern, and an earlier pattern over a later.
std::optional<Price> PriceOf(const std::string& name, const Prices& prices) {
  if (const Price* named = NamedPrice(name, prices)) return *named;
  const auto found = std::ranges::find_if(prices, [&](const Price& price) {
    return fnmatch(price.device_name.c_str(), name.c_str(), FNM_CASEFOLD) == 0;
  });
  return found == prices.end() ? std::nullopt : std::optional(*found);
}

// Of the cards in "A, B". A pattern prices one card, even if it fits the whole list.
std::optional<Price> PriceOfAll(const std::string& names, const Prices& prices) {
  if (const Price* named = NamedPrice(names, prices)) return *named;
  Price sum{.watts = 0};
  for (const std::string_view name : absl::StrSplit(names, ", ")) {
    const std::optional<Price> one = PriceOf(std::string(name), prices);
    if (!one) return std::nullopt;
    sum.hourly += one->hourly;
    sum.kwh_price = std::max(sum.kwh_price, one->kwh_price);
    if (one->kwh_price > 0)
      sum.watts = sum.watts && one->watts ? std::optional(*sum.watts + *one->watts) : std::nullopt;
  }
  return sum;
}

// Empty if nothing but the price could keep it from having one.
std::string WhyNoCost(const ResultRow& row) {
  // A derived row keeps the flags of results that it left out, and may have a rate from others.
  if (row.ok() ? !Stands(row) : !row.Number(col::kTokensPerSec)) {
    if (row.HasFlag(kFailedSinceFlag)) return "failed since";
    if (row.ok() || row.HasFlag(kFailedRequestsFlag)) return "failed requests";
  }
  const std::string phase = row.Text(col::kPhase);
  if (!phase.empty() && !TraitsOfPhase(phase).makes_tokens) return "no output tokens";
  if (row.HasFlag(kSeveralGpusFlag) && !absl::StrContains(row.Text(col::kDeviceName), ", "))
    return "several GPUs";
  return "";
}

}  // namespace

std::vector<std::string> PricedPhases() {
  std::vector<std::string> names;
  for (const PhaseTraits& phase : kPhases) {
    if (phase.makes_tokens) names.emplace_back(phase.name);
  }
  return names;
}

Costing CostingOf(const ResultRow& row, const Prices& prices) {
  const std::string name = row.Text(col::kDeviceName);
  const std::optional<Price> price =
      row.HasFlag(kSeveralGpusFlag) ? PriceOfAll(name, prices) : PriceOf(name, prices);
  if (!price) return {.note = kNoPrice};
  if (const std::string cause = WhyNoCost(row); !cause.empty()) return {.note = cause};
  const std::optional<double> rate = row.Number(col::kTokensPerSec);
  if (!rate) return {};
  // A sensor covers only a part of the machine, so the greater of the two is of the wider scope.
  const double measured = row.Number(col::kJoulesPerToken).value_or(0) * *rate;
  const double watts = std::max(measured, price->watts.value_or(0));
  if (watts == 0 && price->kwh_price > 0) return {.note = "no watts"};
  const double hourly = price->hourly + watts / 1000 * price->kwh_price;
  const bool of_a_part = price->kwh_price > 0 && !price->watts;
  return {hourly / (*rate * 3600) * 1e6,
          of_a_part ? Cell("power of the " + row.Text(col::kPowerScope) + " only") : Cell()};
}

void AddCosts(const Prices& prices, Table& table) {
  const ColumnIndex index(table.columns);
  std::set<std::string> unpriced;
  for (std::vector<Cell>& cells : table.rows) {
    const ResultRow row(index, cells);
    const auto [cost, note] = CostingOf(row, prices);
    if (note == Cell(kNoPrice))
      unpriced.insert(row.Text(col::kDeviceName).empty() ? "an unnamed device"
                                                         : row.Text(col::kDeviceName));
    cells.insert(cells.end(), {cost, note});
  }
  table.columns.insert(table.columns.end(), {kCostColumn, "price_note"});
  table.notes.emplace_back(
      "The cost is of a million output tokens, at full use, in the prices' currency.");
  if (!unpriced.empty())
    table.notes.push_back("No price for: " + absl::StrJoin(unpriced, "; ") + ".");
}

}  // namespace ridgeline
