#include "storage/result_query.h"

#include <absl/strings/match.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_replace.h>

#include <algorithm>
#include <map>

#include "measure/keys.h"
#include "storage/sweeps.h"

namespace ridgeline::storage {
namespace {

absl::Status NoColumn(const std::string& name) {
  return absl::InvalidArgumentError("the results have no column '" + name + "'");
}

std::string StoredName(std::string_view column) {
  return column == col::kSweepName ? "name" : std::string(column);
}

void RequireAny(Selection& selection, const std::vector<std::string>& tests) {
  absl::StrAppend(&selection.sql, selection.sql.empty() ? "(" : " AND (",
                  tests.empty() ? "0" : absl::StrJoin(tests, " OR "), ")");
}

// Whether it is how a sweep turns the column's key off, which is stored as NULL.
bool MeansOff(const Column& column, const std::string& value) {
  const Key* const key = FindKey(column.name);
  if (key == nullptr) return false;
  if (absl::EqualsIgnoreCase(value, kNone))
    return key->fallback == kNone || key->is_optional ||
           (column.is_numeric() && !key->fallback.empty());
  double number = 0;
  return column.is_numeric() && absl::SimpleAtod(value, &number) && number == 0;
}

absl::Status AddColumnFilter(const Column& column, const v1::ColumnFilter& filter,
                             Selection& selection) {
  const std::string name = StoredName(column.name);
  std::vector<std::string> tests;
  for (const std::string& value : filter.values()) {
    if (MeansOff(column, value)) {
      tests.push_back(
          absl::StrCat(name, " IS NULL OR ", name, column.is_numeric() ? " = 0" : " = 'none'"));
    } else if (column.is_numeric()) {
      double number = 0;
      if (!absl::SimpleAtod(value, &number))
        return absl::InvalidArgumentError(
            absl::StrCat(name, " holds numbers, and '", value, "' is not one"));
      tests.push_back(name + " = ?");
      selection.arguments.emplace_back(number);
    } else if (name == col::kFlags) {
      tests.emplace_back("instr(',' || flags || ',', ?)");
      selection.arguments.emplace_back("," + value + ",");
    } else if (value.find('*') != std::string::npos) {
      tests.push_back(name + " LIKE ? ESCAPE '\\'");
      selection.arguments.emplace_back(
          absl::StrReplaceAll(value, {{"\\", "\\\\"}, {"%", "\\%"}, {"_", "\\_"}, {"*", "%"}}));
    } else {
      tests.push_back(name + " = ?");
      selection.arguments.emplace_back(value);
    }
  }
  RequireAny(selection, tests);
  const auto may_be_ok = [](const std::string& value) {
    return value == "ok" || value.find('*') != std::string::npos;
  };
  // Only these very words let SQLite use the index of such rows.
  if (name == col::kStatus && std::ranges::none_of(filter.values(), may_be_ok))
    RequireAny(selection, {"status != 'ok'"});
  return absl::OkStatus();
}

// The tests of a filter, by the table that they can be made in.
absl::StatusOr<std::map<Of, Selection>> TestsOf(Database& db, const v1::ResultFilter& filter) {
  std::map<Of, Selection> tests;
  for (const v1::ColumnFilter& test : filter.columns()) {
    const Column* column = FindColumn(test.column());
    if (column == nullptr) return NoColumn(test.column());
    if (absl::Status added = AddColumnFilter(*column, test, tests[column->of]); !added.ok())
      return added;
  }
  for (const std::string& sweep : filter.sweeps()) {
    const absl::StatusOr<int64_t> id = ResolveSweep(db, sweep);
    if (!id.ok()) return id.status();
    tests[Of::kResult].arguments.emplace_back(*id);
  }
  if (!filter.sweeps().empty())
    RequireAny(tests[Of::kResult], std::vector<std::string>(filter.sweeps_size(), "sweep_id = ?"));
  for (const auto& [column, pairs] :
       {std::pair(&col::kLabels, &filter.labels()), std::pair(&col::kTags, &filter.tags())}) {
    for (const auto& [key, value] : *pairs) {
      Selection& test = tests[column->of];
      RequireAny(test, {absl::StrCat("EXISTS (SELECT 1 FROM json_each(", *column,
                                     ") WHERE key = ? AND value = ?)")});
      test.arguments.insert(test.arguments.end(), {key, value});
    }
  }
  const auto require_time = [&](const char* relation, const std::string& time) {
    RequireAny(tests[Of::kResult], {absl::StrCat("measured_at IS NOT NULL AND recency ", relation,
                                                 " round(1000 * unixepoch(?, 'subsec'))")});
    tests[Of::kResult].arguments.emplace_back(time);
  };
  if (filter.has_since()) require_time(">=", filter.since());
  if (filter.has_until()) require_time("<", filter.until());
  // The index starts with the case.
  if (tests.contains(Of::kPlace)) RequireAny(tests[Of::kCase], {"1"});
  return tests;
}

// The inner grouping reads one index in its own order. The outer joins a device's places, which
// differ in driver or labels. Unlike machines may share an id, so the name counts too.
std::string LatestOf(const std::string& condition) {
  return absl::StrCat(
      "result_id IN (SELECT result_id FROM (SELECT result_id, max(newest) FROM"
      " (SELECT result_id, case_id, place_id, max(recency) AS newest FROM result_rows WHERE ",
      condition,
      " GROUP BY case_id, place_id) CROSS JOIN places ON places.id = place_id GROUP BY case_id, "
      "device_key, device_name))");
}

absl::StatusOr<std::string> OrderOf(const v1::QueryResultsRequest& request) {
  if (request.sort().empty()) {
    // A failed case has no digest or quantization, and stays among its like.
    static const Columns setup = Union(
        {col::kSweepId, col::kDeviceId, col::kDeviceName, col::kBackend, col::kModel, col::kWeights,
         col::kPrecision, "iif(agent IS NULL, quantization, NULL)", col::kThreads, col::kKernels},
        Without(SetupColumns(), {col::kModelDigest, col::kQuantization}));
    return absl::StrJoin(Union(Union(setup, WorkColumns()), {col::kResultId}), ", ");
  }
  std::string order;
  for (const v1::SortKey& key : request.sort()) {
    if (FindColumn(key.column()) == nullptr) return NoColumn(key.column());
    absl::StrAppend(&order, StoredName(key.column()), key.descending() ? " DESC" : "");
    if (key.column() == col::kResultId) return order;
    order += " NULLS LAST, ";
  }
  return order + col::kResultId.name;
}

}  // namespace

absl::StatusOr<Selection> SelectionOf(Database& db, const v1::ResultFilter& filter) {
  static const std::map<Of, std::string> openings = {
      {Of::kSweep, "sweep_id IN (SELECT id FROM sweeps WHERE "},
      {Of::kPlace, "place_id IN (SELECT id FROM places WHERE "},
      {Of::kCase, "case_id IN (SELECT id FROM cases WHERE "},
      {Of::kResult, "("}};
  const auto tests = TestsOf(db, filter);
  if (!tests.ok()) return tests.status();
  Selection all{"1"};
  for (const auto& [of, part] : *tests) {
    absl::StrAppend(&all.sql, " AND ", openings.at(of), part.sql, ")");
    all.arguments.insert(all.arguments.end(), part.arguments.begin(), part.arguments.end());
  }
  return all;
}

std::string SelectList(const std::vector<std::string>& columns) {
  return absl::StrJoin(columns, ", ", [](std::string* sql, const std::string& column) {
    *sql += StoredName(column);
  });
}

std::vector<std::string> ColumnsOf(const v1::QueryResultsRequest& request) {
  return request.columns().empty()
             ? ColumnNames()
             : std::vector(request.columns().begin(), request.columns().end());
}

absl::Status QueryResults(Database& db, const v1::QueryResultsRequest& request,
                          const std::function<bool(const Row&)>& visit) {
  // Each repeat of a column would add to what is sorted on disk.
  constexpr int kMostColumns = 200;
  if (request.columns_size() + request.sort_size() > kMostColumns)
    return absl::InvalidArgumentError("a query may name 200 columns; name each once");
  for (const std::string& column : request.columns()) {
    if (FindColumn(column) == nullptr) return NoColumn(column);
  }
  absl::StatusOr<Selection> selection = SelectionOf(db, request.filter());
  const absl::StatusOr<std::string> order = OrderOf(request);
  if (!selection.ok()) return selection.status();
  if (!order.ok()) return order.status();
  std::string condition = selection->sql;
  if (request.latest()) {
    condition = LatestOf(condition);
  } else if (condition != "1") {
    // On its own, the test can often be made in an index.
    condition = "result_id IN (SELECT result_id FROM result_rows WHERE " + condition + ")";
  }
  selection->arguments.emplace_back(request.has_limit() ? std::max<int64_t>(request.limit(), 0)
                                                        : -1);
  // Only the ids are sorted. SQLite keeps the order of a CROSS JOIN's left side.
  db.Visit(absl::StrCat("SELECT ", SelectList(ColumnsOf(request)), " FROM (SELECT result_id",
                        kResultsTable, " WHERE ", condition, " ORDER BY ", *order,
                        " LIMIT ?) CROSS JOIN result_rows USING (result_id)",
                        " CROSS JOIN sweeps ON sweeps.id = sweep_id"),
           selection->arguments, visit);
  return absl::OkStatus();
}

}  // namespace ridgeline::storage
