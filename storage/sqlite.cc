#include "storage/sqlite.h"

#include <absl/cleanup/cleanup.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_replace.h>
#include <google/protobuf/io/coded_stream.h>
#include <google/protobuf/io/zero_copy_stream_impl_lite.h>
#include <google/protobuf/message_lite.h>
#include <sqlite3.h>
#include <unistd.h>

#include <filesystem>

namespace ridgeline::storage {
namespace {

// The URI that opens a database where SQLite cannot make its log and the log's index. Empty where
// it can, or where both are there already, as beside another user's server.
std::string ReadOnlyUri(const std::string& path) {
  std::error_code error;
  const std::string file = std::filesystem::canonical(path, error);
  if (error || access(std::filesystem::path(file).parent_path().c_str(), W_OK) == 0) return "";
  const bool has_log = std::filesystem::exists(file + "-wal", error);
  if (has_log && std::filesystem::exists(file + "-shm", error)) return "";
  return absl::StrCat(
      "file:", absl::StrReplaceAll(file, {{"%", "%25"}, {"?", "%3f"}, {"#", "%23"}}),
      has_log ? "?mode=ro&vfs=unix-none" : "?mode=ro&immutable=1");
}

int Bind(sqlite3_stmt* statement, int index, const Argument& argument) {
  if (const auto* integer = std::get_if<int64_t>(&argument.cell)) {
    return sqlite3_bind_int64(statement, index, *integer);
  }
  if (const auto* real = std::get_if<double>(&argument.cell)) {
    return sqlite3_bind_double(statement, index, *real);
  }
  const auto* text = std::get_if<std::string>(&argument.cell);
  if (text == nullptr) return sqlite3_bind_null(statement, index);
  return argument.is_blob
             ? sqlite3_bind_blob64(statement, index, text->data(), text->size(), nullptr)
             : sqlite3_bind_text64(statement, index, text->data(), text->size(), nullptr,
                                   SQLITE_UTF8);
}

}  // namespace

Argument::Argument(const google::protobuf::MessageLite& message) : is_blob(true) {
  google::protobuf::io::StringOutputStream bytes(&cell.emplace<std::string>());
  google::protobuf::io::CodedOutputStream stream(&bytes);
  stream.SetSerializationDeterministic(true);
  if (!message.SerializeToCodedStream(&stream)) {
    throw Failure(absl::InternalError("a message is too large to store"));
  }
}

int Row::size() const { return sqlite3_column_count(statement_); }
int64_t Row::Integer(int column) const { return sqlite3_column_int64(statement_, column); }
double Row::Real(int column) const { return sqlite3_column_double(statement_, column); }
bool Row::IsNull(int column) const {
  return sqlite3_column_type(statement_, column) == SQLITE_NULL;
}

std::string Row::Text(int column) const {
  const auto* bytes = static_cast<const char*>(sqlite3_column_blob(statement_, column));
  return bytes == nullptr ? "" : std::string(bytes, sqlite3_column_bytes(statement_, column));
}

Cell Row::Value(int column) const {
  switch (sqlite3_column_type(statement_, column)) {
    case SQLITE_NULL:
      return {};
    case SQLITE_INTEGER:
      return Integer(column);
    case SQLITE_FLOAT:
      return Real(column);
    default:
      return Text(column);
  }
}

void Row::Parse(int column, google::protobuf::MessageLite& message) const {
  if (message.ParseFromString(Text(column))) return;
  throw Failure(absl::DataLossError(
      absl::StrCat("the database holds a damaged ", message.GetTypeName(), "; restore a backup")));
}

Database::Database(const std::string& path) : path_(path), connection_(nullptr, sqlite3_close_v2) {
  // Counting its memory would take a lock for each allocation. This fails once SQLite is in use.
  [[maybe_unused]] static const int configured = sqlite3_config(SQLITE_CONFIG_MEMSTATUS, 0);
  sqlite3* connection = nullptr;
  const std::string read_only = ReadOnlyUri(path);
  const int code =
      sqlite3_open_v2((read_only.empty() ? path : read_only).c_str(), &connection,
                      SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE | SQLITE_OPEN_NOMUTEX |
                          (read_only.empty() ? 0 : SQLITE_OPEN_URI),
                      nullptr);
  connection_.reset(connection);
  Check(code);
  // This keeps the log's index in memory.
  if (!read_only.empty()) ExecuteScript("PRAGMA locking_mode=EXCLUSIVE");
  // Or SQLite plans some statements anew for every value that is bound.
  sqlite3_db_config(connection, SQLITE_DBCONFIG_ENABLE_QPSG, 1, nullptr);
  constexpr int kBusyMilliseconds = 10'000;
  sqlite3_busy_timeout(connection, kBusyMilliseconds);
}

Database::~Database() {
  for (const auto& [sql, statement] : statements_) sqlite3_finalize(statement);
}

void Database::Check(int code) const {
  if (code == SQLITE_OK) return;
  const auto failure = [&](absl::StatusCode kind, const char* remedy) {
    return Failure({kind, absl::StrCat(path_, ": ", sqlite3_errmsg(connection_.get()), remedy)});
  };
  switch (code) {
    case SQLITE_BUSY:
      throw failure(absl::StatusCode::kUnavailable, "; another program is writing, so try again");
    case SQLITE_FULL:
    case SQLITE_IOERR:
      throw failure(absl::StatusCode::kUnavailable, "; check the disk and its free space");
    case SQLITE_CORRUPT:
      throw failure(absl::StatusCode::kDataLoss, "; restore a backup");
    case SQLITE_NOTADB:
      throw failure(absl::StatusCode::kDataLoss, "; give --db a Ridgeline database or a new file");
    case SQLITE_CANTOPEN:
    case SQLITE_READONLY:
      throw failure(absl::StatusCode::kUnavailable,
                    "; check that this user may write to it and to its folder");
    default:
      throw failure(absl::StatusCode::kInternal, "");
  }
}

void Database::ExecuteScript(const std::string& sql) {
  Check(sqlite3_exec(connection_.get(), sql.c_str(), nullptr, nullptr, nullptr));
}

void Database::Visit(const std::string& sql, const Arguments& arguments,
                     const std::function<bool(const Row&)>& visit) {
  sqlite3_stmt*& statement = statements_[sql];
  if (statement == nullptr) {
    Check(sqlite3_prepare_v2(connection_.get(), sql.c_str(), -1, &statement, nullptr));
  }
  const absl::Cleanup reset = [&] {
    sqlite3_reset(statement);
    sqlite3_clear_bindings(statement);
  };
  int index = 0;
  for (const Argument& argument : arguments) Check(Bind(statement, ++index, argument));
  int code = SQLITE_OK;
  while ((code = sqlite3_step(statement)) == SQLITE_ROW) {
    if (!visit(Row(statement))) return;
  }
  if (code != SQLITE_DONE) Check(code);
}

int64_t Database::Execute(const std::string& sql, const Arguments& arguments) {
  Visit(sql, arguments, [](const Row&) { return true; });
  return sqlite3_changes64(connection_.get());
}

int64_t Database::Insert(const std::string& sql, const Arguments& arguments) {
  Execute(sql, arguments);
  return sqlite3_last_insert_rowid(connection_.get());
}

std::optional<int64_t> Database::Integer(const std::string& sql, const Arguments& arguments) {
  std::optional<int64_t> value;
  Visit(sql, arguments, [&](const Row& row) {
    if (!row.IsNull(0)) value = row.Integer(0);
    return false;
  });
  return value;
}

void Database::InterruptWhen(std::function<bool()> is_unwanted) {
  constexpr int kInstructionsBetweenLooks = 20'000;
  is_unwanted_ = std::move(is_unwanted);
  sqlite3_progress_handler(
      connection_.get(), is_unwanted_ ? kInstructionsBetweenLooks : 0,
      [](void* self) -> int { return static_cast<Database*>(self)->is_unwanted_(); }, this);
}

bool Database::InTransaction() const { return sqlite3_get_autocommit(connection_.get()) == 0; }

void Database::Abandon() noexcept {
  if (InTransaction()) {
    sqlite3_exec(connection_.get(), "ROLLBACK", nullptr, nullptr, nullptr);
  }
}

const char* SqliteVersion() { return sqlite3_libversion(); }

}  // namespace ridgeline::storage
