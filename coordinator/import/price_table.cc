#include "coordinator/import/price_table.h"

#include <absl/strings/str_replace.h>

#include <algorithm>
#include <set>

#include "common/system/status.h"
#include "common/text/line_error.h"
#include "common/text/small_file.h"
#include "coordinator/import/text_table.h"

namespace ridgeline {
namespace {

// A spreadsheet puts its currency's sign beside each amount.
std::string WithoutCurrency(std::string text) {
  std::string found;
  for (const char* sign : {"$", "€", "£", "¥", "₹"}) {
    const size_t at = text.find(sign);
    if (at == std::string::npos) continue;
    if (!found.empty())
      throw LineError(1 + std::count(text.begin(), text.begin() + at, '\n'), "it has both ", found,
                      " and ", sign, "; give all prices in one currency");
    found = sign;
    absl::StrReplaceAll({{sign, ""}}, &text);
  }
  return text;
}

std::optional<Price> PriceIn(const Fields& row) {
  if (!row.Has("device_name"))
    throw LineError(row.line, "device_name is missing; fill it in, or remove the row");
  Price price{row.Text("device_name")};
  if (row.Has("hourly") && row.Has("purchase"))
    throw LineError(row.line, "it has both hourly and purchase; keep one");
  if (row.Has("hourly")) {
    price.hourly = row.Amount("hourly");
    return price;
  }
  if (!row.Has("purchase")) return std::nullopt;
  price.hourly = row.Amount("purchase") / (row.Positive("years") * 365.25 * 24);
  price.kwh_price = row.Amount("kwh_price");
  if (row.Has("watts")) price.watts = row.Positive("watts");
  return price;
}

}  // namespace

absl::StatusOr<Prices> ReadPrices(const std::string& path) {
  ASSIGN_OR_RETURN(const std::string given, ReadSmallFile(path, "a table of prices"));
  try {
    const std::string text = WithoutCurrency(given);
    auto table = FindTable(text, {"device_name", "hourly"});
    if (!table) table = FindTable(text, {"device_name", "purchase"});
    if (!table)
      throw LineError(1,
                      "no line has the headings device_name and either hourly or purchase; add "
                      "them, and save the sheet as CSV");
    if (!table->passed_over.empty())
      throw LineError(*table->passed_over.begin(),
                      "another table starts here; put all prices in one");
    Prices prices;
    std::set<std::string> names;
    for (const Fields& row : table->rows) {
      const std::optional<Price> price = PriceIn(row);
      if (!price) continue;
      if (!names.insert(absl::AsciiStrToLower(price->device_name)).second)
        throw LineError(row.line, "'", price->device_name, "' has a price already; keep one");
      prices.push_back(*price);
    }
    return prices;
  } catch (const LineError& error) {
    return absl::InvalidArgumentError(path + ":" + error.what());
  }
}

}  // namespace ridgeline
