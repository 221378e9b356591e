#include "storage/result_query.h"

#include <absl/strings/numbers.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_replace.h>

#include <algorithm>

#include "ridgeline/v1/client.pb.h"
#include "storage/sweeps.h"

namespace ridgeline::storage {
namespace {

constexpr Column Text(std::string_view name) { return {name, false}; }
constexpr Column Number(std::string_view name) { return {name, true}; }

// clang-format off
constexpr Column kColumns[] = {
    Number("sweep_id"), Text("sweep_name"), Text("source"), Text("measured_at"),
    Text("ridgeline_version"),
    Text("agent"), Text("labels"), Text("hardware_id"), Text("device_id"), Text("device_name"),
    Text("device_kind"), Text("vendor"), Text("backend"), Text("driver"), Text("engine_version"),
    Text("workload"), Text("model"), Text("model_digest"), Text("weights"), Text("phase"),
    Text("precision"), Text("quantization"), Text("kernels"), Number("threads"),
    Number("sequence_length"), Number("batch_size"), Number("new_tokens"),
    Text("status"), Text("error"), Text("flags"), Number("logit_error"),
    Number("samples"), Number("latency_s"), Number("latency_mean_s"), Number("latency_p90_s"),
    Number("latency_p99_s"), Number("latency_low_s"), Number("latency_high_s"),
    Number("tokens_per_sec"),
    Number("flops"), Number("bytes"), Number("intensity"), Number("gflops_per_sec"),
    Number("gbytes_per_sec"), Number("peak_gflops_per_sec"), Number("peak_gbytes_per_sec"),
    Text("roof"), Number("roof_fraction"), Text("bound"),
    Number("peak_memory_bytes"), Number("utilization"), Number("power_w"), Text("power_scope"),
    Number("joules_per_token"),
    Number("result_id")};
// clang-format on

// A WHERE clause under construction.
struct Conditions {
  std::string sql = "1";
  Database::Arguments arguments;

  void RequireAny(const std::vector<std::string>& tests) {
    absl::StrAppend(&sql, " AND (", tests.empty() ? "0" : absl::StrJoin(tests, " OR "), ")");
  }
};

absl::Status AddColumnFilter(const v1::ColumnFilter& filter, Conditions& conditions) {
  const Column* column = FindColumn(filter.column());
  if (column == nullptr) {
    return absl::InvalidArgumentError("the results have no column '" + filter.column() + "'");
  }
  std::vector<std::string> tests;
  for (const std::string& value : filter.values()) {
    if (column->numeric) {
      double number = 0;
      if (!absl::SimpleAtod(value, &number)) {
        return absl::InvalidArgumentError(
            absl::StrCat(column->name, " holds numbers, and '", value, "' is not one"));
      }
      tests.push_back(absl::StrCat(column->name, " = ?"));
      conditions.arguments.emplace_back(number);
    } else if (column->name == "flags") {
      tests.emplace_back("instr(',' || flags || ',', ?)");
      conditions.arguments.emplace_back("," + value + ",");
    } else if (value.find('*') != std::string::npos) {
      tests.push_back(absl::StrCat(column->name, " LIKE ? ESCAPE '\\'"));
      conditions.arguments.emplace_back(
          absl::StrReplaceAll(value, {{"\\", "\\\\"}, {"%", "\\%"}, {"_", "\\_"}, {"*", "%"}}));
    } else {
      tests.push_back(absl::StrCat(column->name, " = ?"));
      conditions.arguments.emplace_back(value);
    }
  }
  conditions.RequireAny(tests);
  return absl::OkStatus();
}

absl::StatusOr<Conditions> ConditionsOf(Database& db, const v1::ResultFilter& filter) {
  Conditions conditions;
  for (const v1::ColumnFilter& column : filter.columns()) {
    if (absl::Status added = AddColumnFilter(column, conditions); !added.ok()) return added;
  }
  for (const std::string& sweep : filter.sweeps()) {
    const absl::StatusOr<int64_t> id = ResolveSweep(db, sweep);
    if (!id.ok()) return id.status();
    conditions.arguments.emplace_back(*id);
  }
  if (!filter.sweeps().empty()) {
    conditions.RequireAny(std::vector<std::string>(filter.sweeps_size(), "sweep_id = ?"));
  }
  for (const auto& [key, value] : filter.labels()) {
    conditions.RequireAny({"EXISTS (SELECT 1 FROM json_each(labels) WHERE key = ? AND value = ?)"});
    conditions.arguments.insert(conditions.arguments.end(), {key, value});
  }
  if (filter.has_since()) {
    conditions.RequireAny({"julianday(measured_at) >= julianday(?)"});
    conditions.arguments.emplace_back(filter.since());
  }
  if (filter.has_until()) {
    conditions.RequireAny({"julianday(measured_at) < julianday(?)"});
    conditions.arguments.emplace_back(filter.until());
  }
  return conditions;
}

}  // namespace

std::span<const Column> ResultColumns() { return kColumns; }

const Column* FindColumn(std::string_view name) {
  const Column* found = std::ranges::find(kColumns, name, &Column::name);
  return found == std::end(kColumns) ? nullptr : found;
}

absl::Status QueryResults(Database& db, const v1::ResultFilter& filter,
                          const std::function<bool(const std::vector<Cell>&)>& visit) {
  const absl::StatusOr<Conditions> conditions = ConditionsOf(db, filter);
  if (!conditions.ok()) return conditions.status();
  const std::string columns = absl::StrJoin(
      kColumns, ", ", [](std::string* sql, const Column& column) { sql->append(column.name); });
  std::vector<Cell> cells(std::size(kColumns));
  db.Visit(
      absl::StrCat("SELECT ", columns, " FROM results WHERE ", conditions->sql,
                   " ORDER BY sweep_id, device_id, model, weights, precision, threads, kernels,"
                   " phase, new_tokens, sequence_length, batch_size"),
      conditions->arguments, [&](const Row& row) {
        for (int i = 0; i < std::ssize(cells); ++i) cells[i] = row.Value(i);
        return visit(cells);
      });
  return absl::OkStatus();
}

}  // namespace ridgeline::storage
