#include <absl/strings/strip.h>

#include <iostream>

#include "common/system/clock.h"
#include "common/system/status.h"
#include "common/text/text.h"
#include "coordinator/analysis/aggregates.h"
#include "coordinator/analysis/budget.h"
#include "coordinator/analysis/setbacks.h"
#include "coordinator/commands/filters.h"
#include "coordinator/import/price_table.h"
#include "coordinator/present/main_columns.h"
#include "coordinator/present/result_table.h"
#include "measure/columns.h"

namespace ridgeline {
namespace {

std::vector<v1::SortKey> SortKeys(const std::vector<std::string>& flags) {
  std::vector<v1::SortKey> keys;
  for (std::string_view flag : flags) {
    v1::SortKey& key = keys.emplace_back();
    key.set_descending(!absl::ConsumeSuffix(&flag, ":asc") &&
                       (absl::ConsumeSuffix(&flag, ":desc") || absl::ConsumePrefix(&flag, "-")));
    key.set_column(ValidUtf8(flag));
  }
  return keys;
}

constexpr std::array kSampleColumns = {"round",         "sampled_at",    "sample_latency_s",
                                       "sample_ttft_s", "sample_tokens", "sample_error"};

bool IsOfSample(const std::string& column) {
  return std::ranges::count(kSampleColumns, column) > 0;
}

absl::StatusOr<int64_t> PrintSamples(Connection& connection, v1::QueryResultsRequest request,
                                     Format format) {
  Columns columns(request.columns().begin(), request.columns().end());
  if (std::erase(columns, kMainColumns) > 0 || columns.empty())
    columns = Union({col::kResultId, col::kPhase, col::kSequenceLength, col::kBatchSize}, columns);
  const bool names_none = std::ranges::none_of(columns, IsOfSample);
  request.clear_columns();
  request.add_columns(col::kResultId.name);
  request.add_columns(col::kRequestsPerSec.name);
  for (const std::string& column : columns) {
    if (!IsOfSample(column)) request.add_columns(column);
  }
  ASSIGN_OR_RETURN(const Rows rows, AllRows(connection.Results(), request));
  // The last three are only of requests.
  const bool served = std::ranges::any_of(
      rows, [](const ResultRow& row) { return row.Number(col::kRequestsPerSec).has_value(); });
  if (names_none)
    columns.insert(columns.end(), kSampleColumns.begin(), kSampleColumns.end() - (served ? 0 : 3));
  const auto writer = RowWriter::Create(format, columns, std::cout);
  for (const ResultRow& row : rows) {
    ASSIGN_OR_RETURN(const v1::GetResultResponse result, connection.Provenance()(row));
    for (const v1::Sample& sample : result.samples()) {
      // Other tools record neither a sample's round nor its time.
      const bool dated = sample.unix_ns() != 0;
      const std::array<Cell, kSampleColumns.size()> own = {
          dated ? Cell(sample.round()) : Cell(),
          dated ? Cell(FormatUtc(absl::FromUnixNanos(sample.unix_ns()))) : Cell(),
          sample.latency_s(),
          sample.ttft_s() > 0 ? Cell(sample.ttft_s()) : Cell(),
          CountOrNull(sample.tokens()),
          TextOrNull(sample.error())};
      std::vector<Cell> cells = row.Select(columns);
      for (size_t i = 0; i < columns.size(); ++i) {
        if (IsOfSample(columns[i]))
          cells[i] = own.at(std::ranges::find(kSampleColumns, columns[i]) - kSampleColumns.begin());
      }
      writer->Write(cells);
    }
  }
  writer->Finish();
  return std::ssize(rows);
}

absl::Status PrintRows(Connection& connection, const v1::ResultFilter& filter,
                       const QueryOptions& options, Format format) {
  v1::QueryResultsRequest request = QueryOf(filter);
  for (const std::string& column :
       options.columns == Columns{kAllColumns} ? ColumnNames() : options.columns) {
    if (column != kMainColumns && !(options.raw_samples && IsOfSample(column)))
      RETURN_IF_ERROR(CheckColumn(column));
    request.add_columns(column);
  }
  for (const v1::SortKey& key : SortKeys(options.sort)) {
    RETURN_IF_ERROR(CheckColumn(key.column()));
    *request.add_sort() = key;
  }
  if (options.limit) request.set_limit(*options.limit);
  request.set_latest(options.latest);
  ASSIGN_OR_RETURN(const int64_t count, options.raw_samples
                                            ? PrintSamples(connection, request, format)
                                            : PrintResults(connection.Results(), request, format));
  if (count == 0) std::cerr << "No results match.\n";
  return absl::OkStatus();
}

absl::Status PrintSql(Connection& connection, const QueryOptions& options, Format format) {
  v1::RunSqlRequest request;
  request.set_sql(ValidUtf8(*options.sql));
  if (options.sql_timeout) request.set_timeout_seconds(absl::ToDoubleSeconds(*options.sql_timeout));
  std::unique_ptr<RowWriter> writer;
  const absl::Status status = connection.RunSql(
      request,
      [&](const Columns& columns) { writer = RowWriter::Create(format, columns, std::cout); },
      [&](const ResultRow& row) {
        writer->Write(row.cells());
        return absl::OkStatus();
      });
  if (writer && status.ok()) writer->Finish();
  return status;
}

// Whether the groups of this column are of one case's repeats, so that all of those are wanted.
bool SplitsHistory(const std::string& column) {
  const Column& found = *FindColumn(column);
  return found.tells_repeats_apart || (found.of != Of::kCase && found.of != Of::kPlace);
}

// The results themselves, so that a column can be added.
absl::StatusOr<Table> AsTable(Connection& connection, const v1::ResultFilter& filter, bool latest) {
  v1::QueryResultsRequest request = QueryOf(filter);
  request.set_latest(latest);
  ASSIGN_OR_RETURN(const Rows rows, AllRows(connection.Results(), request));
  const Setbacks setbacks(rows);
  Table table{.columns = ColumnNames()};
  MainColumns brief = MainColumns::OfListing();
  for (const ResultRow& stored : rows) {
    const ResultRow row = setbacks.Marked(stored);
    brief.Add(row);
    table.rows.push_back(row.Select(table.columns));
  }
  table.detail = table.columns;
  for (const std::string& column : brief.Expand({})) std::erase(table.detail, column);
  table.detail.emplace_back(col::kLatencyS);
  return table;
}

absl::StatusOr<Table> Derive(Connection& connection, const v1::ResultFilter& filter,
                             const QueryOptions& options) {
  ASSIGN_OR_RETURN(const Rows failures, NewestFailures(connection.Results(), filter));
  if (!options.budget.empty()) {
    ASSIGN_OR_RETURN(const Budget budget, ParseBudget(options.budget));
    v1::QueryResultsRequest request = GoodResultsOf(filter);
    request.set_latest(true);
    ASSIGN_OR_RETURN(Rows rows, AllRows(connection.Results(), request));
    rows.insert(rows.end(), failures.begin(), failures.end());
    return LargestLoads(std::move(rows), budget);
  }
  for (const std::string& column : options.group_by) RETURN_IF_ERROR(CheckColumn(column));
  Observations observations(options.group_by);
  v1::QueryResultsRequest request =
      GoodResultsOf(filter, Union(observations.columns(), Setbacks::columns()));
  const bool history = std::ranges::any_of(options.group_by, SplitsHistory);
  // Failures are counted too, unless one could stand in for the newest good result.
  if (history && !options.latest) *request.mutable_filter() = filter;
  request.set_latest(options.latest || !history);
  request.add_sort()->set_column(col::kResultId.name);
  const Setbacks setbacks(failures);
  RETURN_IF_ERROR(connection.QueryResults(request, [&](const ResultRow& row) {
    observations.Add(history ? row : setbacks.Marked(row));
    return absl::OkStatus();
  }));
  ASSIGN_OR_RETURN(Table table, options.pivot ? Pivot(observations, options.baseline)
                                : !options.group_by.empty()
                                    ? Aggregate(observations, options.group_by)
                                    : Rank(observations, options.best ? Contender::kBestOfHardware
                                                                      : Contender::kDevice));
  table.notes.emplace_back(request.latest() ? "Each device counts with its newest result of a case."
                                            : "Repeats of a case count with their median.");
  return table;
}

}  // namespace

absl::Status Query(const Endpoint& endpoint, const FilterFlags& filters,
                   const QueryOptions& options, Format format) {
  ASSIGN_OR_RETURN(v1::ResultFilter filter, BuildFilter(filters));
  const bool priced = !options.prices.empty();
  if (priced && (options.sql || options.raw_samples || options.pivot || !options.group_by.empty()))
    return absl::InvalidArgumentError("--prices goes with plain rows, --rank, --best or --budget");
  ASSIGN_OR_RETURN(const Prices prices, priced ? ReadPrices(options.prices) : Prices());
  // A mean over phases would count prompts as output.
  if (priced && (options.rank || options.best)) RequireOneOf(filter, col::kPhase, PricedPhases());
  if (options.sql && filter.ByteSizeLong() > 0)
    return absl::InvalidArgumentError("--sql takes no filters; write them in its WHERE clause");
  ASSIGN_OR_RETURN(const auto connection,
                   Connection::Open(endpoint, options.raw_samples ? Connection::Use::kSnapshot
                                                                  : Connection::Use::kRead));
  if (options.sql) return PrintSql(*connection, options, format);
  const bool derives = !options.group_by.empty() || !options.budget.empty() || options.rank ||
                       options.best || options.pivot;
  if (!derives && !priced) return PrintRows(*connection, filter, options, format);

  ASSIGN_OR_RETURN(Table table, derives ? Derive(*connection, filter, options)
                                        : AsTable(*connection, filter, options.latest));
  if (priced) AddCosts(prices, table);
  // Among rows with no cost, "yes" comes before "unknown" and "no".
  if (priced && !options.budget.empty())
    RETURN_IF_ERROR(SortTable(table, SortKeys({"within_budget:desc"})));
  RETURN_IF_ERROR(SortTable(
      table,
      SortKeys(priced && derives && options.sort.empty() ? Columns{kCostColumn} : options.sort)));
  if (options.limit && *options.limit < std::ssize(table.rows)) table.rows.resize(*options.limit);
  return PrintTable(table, options.columns, format);
}

}  // namespace ridgeline
