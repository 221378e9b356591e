#include "coordinator/plot/figure.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_replace.h>

#include <set>

#include "common/system/status.h"
#include "common/text/text.h"
#include "coordinator/analysis/row_text.h"
#include "coordinator/analysis/table.h"
#include "coordinator/present/charts.h"
#include "measure/columns.h"

namespace ridgeline {
namespace {

using absl::StrCat;

constexpr int64_t kMostPoints = 20'000;
constexpr size_t kMostSeries = 24;

Cell ValueOf(const ResultRow& row, const std::string& column) {
  if (column == "device") return DeviceText(row);
  return column == "tokens" ? CountOrNull(TokensInPass(row)) : row.At(column);
}

std::vector<Cell> ValuesOf(const ResultRow& row, const Columns& columns) {
  std::vector<Cell> cells;
  for (const std::string& column : columns) cells.push_back(ValueOf(row, column));
  return cells;
}

bool HoldsNumbers(const std::string& column) {
  return column == "tokens" || (column != "device" && FindColumn(column)->is_numeric());
}

bool IsChosenBySweep(const std::string& column) {
  return column == "tokens" || FindKey(column) != nullptr;
}

bool TellsRepeatsApart(const std::string& column) {
  return FindColumn(column) != nullptr && FindColumn(column)->tells_repeats_apart;
}

bool IsLogarithmic(const PlotOptions& options, const char* axis) {
  return std::ranges::count(options.logarithmic, axis) > 0;
}

absl::Status CheckOptions(const PlotOptions& options) {
  if (options.x.empty() || options.y.empty())
    return absl::InvalidArgumentError(
        "give both axes, as in --x tokens --y tokens_per_sec, or else --roofline");
  const Table known{.columns = Union(ColumnNames(), {"tokens", "device"})};
  for (const std::string& column : Union({options.x, options.y}, options.series))
    RETURN_IF_ERROR(CheckColumnOf(known, column));
  if (!HoldsNumbers(options.y))
    return absl::InvalidArgumentError(
        StrCat("--y ", options.y, " holds text; give it as --x or --series"));
  if (!HoldsNumbers(options.x) && IsLogarithmic(options, "x"))
    return absl::InvalidArgumentError(StrCat("--x ", options.x, " holds text; leave out --log x"));
  return absl::OkStatus();
}

// What must be equal within a series. Along a measured quantity, the sizes trace the curve.
Columns MustBeAlike(const PlotOptions& options) {
  Columns alike = Union({"device"}, options.roofline ? SetupColumns() : CaseColumns());
  const Column* stored = FindColumn(options.x);
  if (options.x == "device" || (stored != nullptr && stored->of == Of::kPlace))
    std::erase(alike, "device");
  if (options.x == "tokens") return Without(alike, {col::kSequenceLength, col::kBatchSize});
  if (HoldsNumbers(options.x) && !IsChosenBySweep(options.x) && !TellsRepeatsApart(options.x))
    return Without(alike, {col::kSequenceLength, col::kBatchSize, col::kRequestRate});
  if (options.x == col::kPrecision) std::erase(alike, col::kKvType);
  return Without(Union(alike, {col::kWarps}), {options.x});
}

std::vector<Rows> SeriesOf(const Rows& rows, const Columns& columns) {
  return GroupBy(rows, [&](const ResultRow& row) { return ValuesOf(row, columns); });
}

// Such a column is worth a place in a name only if nothing else tells two series apart.
bool FollowsFromOthers(const std::string& column) {
  const Key* const key = FindKey(column);
  return key != nullptr &&
         (!key->follows.empty() || column == col::kThreads || column == col::kKvType);
}

// Returns the columns that it added.
Columns SetUnlikeApart(const Rows& rows, PlotOptions& options) {
  Columns added;
  size_t count = SeriesOf(rows, options.series).size();
  for (const std::string& column : MustBeAlike(options)) {
    const size_t finer = SeriesOf(rows, Union(options.series, {column})).size();
    // Two devices that ran different models must not be named by their devices alone.
    const bool must_be_named = !FollowsFromOthers(column) &&
                               std::ranges::count(options.series, column) == 0 &&
                               SeriesOf(rows, {column}).size() > 1;
    if (std::exchange(count, finer) == finer && !must_be_named) continue;
    options.series.push_back(column);
    added.push_back(column);
  }
  return added;
}

std::string NameOf(const ResultRow& row, const Columns& columns, bool device_in_full) {
  std::vector<std::string> parts;
  for (const std::string& column : columns) {
    const std::string value = ExactText(ValueOf(row, column));
    const std::string words = absl::StrReplaceAll(column, {{"_", " "}});
    if (column == "device" && !device_in_full) {
      if (!row.Text(col::kDeviceName).empty()) parts.push_back(row.Text(col::kDeviceName));
    } else if (value.empty()) {
      parts.push_back("no " + words);
    } else {
      const bool needs_words = HoldsNumbers(column) || column == col::kDraft ||
                               column == col::kKvType || column == col::kSparsity ||
                               column == col::kWeights;
      parts.push_back(needs_words ? StrCat(words, " ", value) : value);
    }
  }
  return Printable(absl::StrJoin(parts, ", "));
}

// Devices go by their names alone, unless two series would then have the same.
std::vector<std::string> NamesOf(const std::vector<Rows>& series, const Columns& columns) {
  std::vector<std::string> names;
  for (const bool device_in_full : {false, true}) {
    names.clear();
    for (const Rows& own : series) names.push_back(NameOf(own.front(), columns, device_in_full));
    const std::set distinct(names.begin(), names.end());
    if (distinct.size() == names.size() && !distinct.contains("")) break;
  }
  return names;
}

nlohmann::json JsonList(const std::vector<Cell>& cells) {
  nlohmann::json list;
  for (const Cell& cell : cells) list.push_back(JsonOf(cell));
  return list;
}

nlohmann::json SeriesJson(const Rows& rows, const std::string& name, const PlotOptions& options) {
  nlohmann::json points;
  std::set<nlohmann::json> roofs;
  for (const ResultRow& row : rows) {
    const auto [low, high] = IntervalOf(row, options.y);
    points.push_back(JsonList({ValueOf(row, options.x), ValueOf(row, options.y), low, high}));
    if (options.roofline && row.has_own_ceilings())
      roofs.insert(JsonList(row.Select({col::kPeakGflopsPerSec, col::kPeakGbytesPerSec})));
  }
  return {{"name", name}, {"points", points}, {"roofs", roofs}};
}

absl::StatusOr<Rows> RowsToDraw(const PlotOptions& options, const v1::ResultFilter& filter,
                                const ResultSource& source, std::vector<std::string>& notes) {
  v1::QueryResultsRequest request = GoodResultsOf(filter);
  request.set_latest(std::ranges::none_of(Union({options.x}, options.series), TellsRepeatsApart));
  request.set_limit(kMostPoints + 1);
  ASSIGN_OR_RETURN(Rows rows, AllRows(source, request));
  if (rows.empty())
    return absl::FailedPreconditionError(
        "no good results match; `coordinator query` shows what there is");
  if (std::ssize(rows) > kMostPoints)
    return absl::InvalidArgumentError(
        StrCat("over ", kMostPoints, " results match; choose fewer with filters, such as --sweep"));
  for (const auto& [axis, column] : {std::pair("x", options.x), std::pair("y", options.y)}) {
    const bool positive = IsLogarithmic(options, axis);
    const size_t lacking = std::erase_if(rows, [&](const ResultRow& row) {
      return ValueOf(row, column).index() == 0 || (positive && row.Number(column) == 0);
    });
    const std::string wanted = positive ? column + " above 0" : column;
    if (rows.empty())
      return absl::FailedPreconditionError(
          StrCat("no matching result has ", wanted, "; choose another column or other filters"));
    if (lacking > 0)
      notes.push_back(StrCat("Left out for having no ", wanted, ": ",
                             Counted(static_cast<int64_t>(lacking), "result"), "."));
  }
  return rows;
}

}  // namespace

absl::StatusOr<Figure> FigureOf(PlotOptions options, const v1::ResultFilter& filter,
                                const ResultSource& source) {
  const Chart chart = options.roofline ? Roofline()
                                       : Chart{{options.x, IsLogarithmic(options, "x")},
                                               {options.y, IsLogarithmic(options, "y")}};
  if (options.roofline)
    options = {chart.x.column, chart.y.column, options.series, {"x", "y"}, true};
  RETURN_IF_ERROR(CheckOptions(options));
  Figure figure;
  ASSIGN_OR_RETURN(const Rows rows, RowsToDraw(options, filter, source, figure.notes));
  if (const Columns added = SetUnlikeApart(rows, options); !added.empty())
    figure.notes.push_back(StrCat("Unlike cases have series of their own, by ",
                                  absl::StrJoin(added, ", "), ". Filters leave some out."));
  std::vector<Rows> series = SeriesOf(rows, options.series);
  if (series.size() > kMostSeries)
    return absl::InvalidArgumentError(StrCat(
        series.size(), " series, by ", absl::StrJoin(options.series, ", "), ", are more than the ",
        kMostSeries, " that can be told apart; filter by some of those columns"));
  std::ranges::sort(series, {},
                    [&](const Rows& own) { return ValuesOf(own.front(), options.series); });
  if (options.roofline &&
      std::ranges::any_of(rows, [](const ResultRow& row) { return !row.has_own_ceilings(); }))
    figure.notes.emplace_back("Results with no measured ceilings, as imported ones, have no roof.");

  std::vector<std::string> names = NamesOf(series, options.series);
  if (options.roofline && names.size() == 1)
    names = {SetupText(rows.front()) + ", on " + Printable(rows.front().Text(col::kDeviceName))};
  nlohmann::json described = JsonOf(chart);
  for (size_t i = 0; i < series.size(); ++i)
    described["series"].push_back(SeriesJson(series[i], names[i], options));
  described["joined"] =
      HoldsNumbers(options.x) && (IsChosenBySweep(options.x) || TellsRepeatsApart(options.x));
  figure.json = described.dump();
  return figure;
}

}  // namespace ridgeline
