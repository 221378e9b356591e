#include "storage/user_sql.h"

#include <absl/status/statusor.h>
#include <absl/strings/ascii.h>
#include <absl/strings/str_cat.h>
#include <sqlite3.h>

#include <memory>
#include <set>

#include "storage/store.h"

namespace ridgeline::storage {
namespace {

using Statement = std::unique_ptr<sqlite3_stmt, int (*)(sqlite3_stmt*)>;

constexpr int64_t kMostSqlMemory = 256 << 20;
constexpr int64_t kLargestRow = 16 << 20;

const std::set<std::string> kReadable = {
    "results",         "result_rows",   "sweeps",        "samples",   "conditions", "operators",
    "traces",          "snapshots",     "ceilings",      "cases",     "places",     "left_out",
    "health_readings", "sqlite_master", "sqlite_schema", "json_each", "json_tree"};

// `tables` are the names of every table, real or virtual.
int Authorize(void* tables, int action, const char* first, const char* second, const char*,
              const char*) {
  const auto lower = [](const char* name) {
    return absl::AsciiStrToLower(name != nullptr ? name : "");
  };
  bool allowed = action == SQLITE_SELECT || action == SQLITE_RECURSIVE;
  if (action == SQLITE_FUNCTION)
    allowed = lower(second) != "load_extension" && lower(second) != "fts3_tokenizer";
  if (action == SQLITE_READ) {
    // Counting rows reads no column, and may be of the statement's own WITH clause.
    const bool own = lower(second).empty() &&
                     !static_cast<const std::set<std::string>*>(tables)->contains(lower(first));
    allowed = own || kReadable.contains(lower(first));
  }
  return allowed ? SQLITE_OK : SQLITE_DENY;
}

absl::Status NotAllowed() {
  return absl::InvalidArgumentError(
      "the SQL may only be one SELECT, from results, samples, sweeps, conditions, operators, "
      "snapshots, ceilings and health_readings");
}

absl::Status Fault(Database& db) {
  const int code = sqlite3_errcode(db.handle());
  const std::string message = sqlite3_errmsg(db.handle());
  if (code == SQLITE_NOMEM)
    return absl::OutOfRangeError(
        "the SQL needs over 256 MiB of memory; sort or group fewer rows, or fewer columns");
  if (code == SQLITE_AUTH || code == SQLITE_READONLY || message.starts_with("not authorized"))
    return NotAllowed();
  if (code == SQLITE_CORRUPT)
    return absl::DataLossError(db.path() + ": " + message + "; restore a backup");
  const int offset = sqlite3_error_offset(db.handle());
  return absl::InvalidArgumentError(absl::StrCat(
      "in the SQL", offset >= 0 ? absl::StrCat(", at byte ", offset + 1) : "", ": ", message));
}

absl::StatusOr<Statement> Prepare(Database& db, const std::string& sql) {
  sqlite3_stmt* first = nullptr;
  sqlite3_stmt* second = nullptr;
  const char* rest = nullptr;
  if (sqlite3_prepare_v2(db.handle(), sql.c_str(), -1, &first, &rest) != SQLITE_OK)
    return Fault(db);
  Statement statement(first, sqlite3_finalize);
  const bool alone =
      sqlite3_prepare_v2(db.handle(), rest, -1, &second, nullptr) == SQLITE_OK && second == nullptr;
  sqlite3_finalize(second);
  if (!statement || !alone || sqlite3_stmt_readonly(first) == 0) return NotAllowed();
  return statement;
}

absl::Status RunSelect(Database& db, const std::string& sql,
                       const std::function<void(std::vector<std::string>)>& name_columns,
                       const std::function<bool(const Row&)>& visit) {
  // This also connects the two JSON tables, which the authorizer would take for a write.
  const auto names = db.All(
      "SELECT lower(name) FROM sqlite_schema UNION SELECT name FROM pragma_module_list"
      " UNION SELECT key FROM json_each('[]') UNION SELECT key FROM json_tree('[]') WHERE 0",
      {}, [](const Row& row) { return row.Text(0); });
  std::set<std::string> tables(names.begin(), names.end());
  db.ExecuteScript("PRAGMA temp_store=MEMORY");
  sqlite3_set_authorizer(db.handle(), Authorize, &tables);
  sqlite3_limit(db.handle(), SQLITE_LIMIT_ATTACHED, 0);
  sqlite3_limit(db.handle(), SQLITE_LIMIT_LENGTH, 2 << 20);
  sqlite3_limit(db.handle(), SQLITE_LIMIT_LIKE_PATTERN_LENGTH, 1000);
  sqlite3_limit(db.handle(), SQLITE_LIMIT_COLUMN, 200);

  const absl::StatusOr<Statement> statement = Prepare(db, sql);
  if (!statement.ok()) return statement.status();
  const Row row(statement->get());
  std::vector<std::string> columns(row.size());
  for (int i = 0; i < row.size(); ++i) columns[i] = sqlite3_column_name(statement->get(), i);
  name_columns(std::move(columns));
  int code = SQLITE_OK;
  while ((code = sqlite3_step(statement->get())) == SQLITE_ROW) {
    int64_t bytes = 0;
    for (int i = 0; i < row.size(); ++i) {
      const int type = sqlite3_column_type(statement->get(), i);
      if (type == SQLITE_TEXT || type == SQLITE_BLOB)
        bytes += sqlite3_column_bytes(statement->get(), i);
    }
    if (bytes > kLargestRow)
      return absl::OutOfRangeError("a row of the SQL is over 16 MiB; select less in each");
    if (!visit(row)) return absl::OkStatus();
  }
  return code == SQLITE_DONE ? absl::OkStatus() : Fault(db);
}

}  // namespace

absl::Status RunUserSql(const std::string& database, const std::string& sql,
                        const std::function<void(std::vector<std::string>)>& name_columns,
                        const std::function<bool(const Row&)>& visit) {
  sqlite3_hard_heap_limit64(kMostSqlMemory);
  return ReadAlone(database, [&](Database& db) { return RunSelect(db, sql, name_columns, visit); });
}

}  // namespace ridgeline::storage
