#pragma once

#include <absl/status/status.h>

#include <cstdint>
#include <exception>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <unordered_map>
#include <utility>
#include <vector>
#include "common/text/row_writer.h"

struct sqlite3;
struct sqlite3_stmt;

namespace google::protobuf {
class MessageLite;
}

namespace ridgeline::storage {

const char* SqliteVersion();

// Thrown by everything in storage/ that takes a Database. Store turns it back into a status.
class Failure : public std::exception {
 public:
  explicit Failure(absl::Status status) : status_(std::move(status)) {}
  const absl::Status& status() const { return status_; }

 private:
  absl::Status status_;
};

// A value for a `?` in a statement. Users' text reaches SQL only this way.
struct Argument {
  // NOLINTBEGIN(google-explicit-constructor): arguments are written as a plain list.
  template <std::convertible_to<Cell> T>
  Argument(T value) : cell(std::move(value)) {}
  template <typename T>
  Argument(const std::optional<T>& value) : cell(value ? Cell(*value) : Cell()) {}
  // Stored as a blob. Equal messages give equal bytes.
  Argument(const google::protobuf::MessageLite& message);
  // NOLINTEND(google-explicit-constructor)

  Cell cell;
  bool is_blob = false;
};

// The current row of a statement. Columns count from 0, and NULL reads as 0 or as empty.
class Row {
 public:
  explicit Row(sqlite3_stmt* statement) : statement_(statement) {}

  int size() const;
  int64_t Integer(int column) const;
  double Real(int column) const;
  std::string Text(int column) const;
  Cell Value(int column) const;
  bool IsNull(int column) const;

  template <typename Message>
  Message Proto(int column) const {
    Message message;
    Parse(column, message);
    return message;
  }

 private:
  void Parse(int column, google::protobuf::MessageLite& message) const;

  sqlite3_stmt* statement_;
};

// One connection, which keeps its statements prepared. Not thread-safe.
class Database {
 public:
  using Arguments = std::vector<Argument>;

  // A file in a folder that cannot be written is opened to be read alone.
  explicit Database(const std::string& path);
  Database(const Database&) = delete;
  ~Database();

  // Runs several statements that take no arguments.
  void ExecuteScript(const std::string& sql);
  // Returns how many rows the statement changed.
  int64_t Execute(const std::string& sql, const Arguments& arguments = {});
  // Returns the new row's id.
  int64_t Insert(const std::string& sql, const Arguments& arguments);
  // Calls `visit` for each row until it returns false. `visit` must not run the same SQL.
  void Visit(const std::string& sql, const Arguments& arguments,
             const std::function<bool(const Row&)>& visit);

  template <typename Read>
  auto All(const std::string& sql, const Arguments& arguments, const Read& read) {
    std::vector<std::invoke_result_t<Read, const Row&>> values;
    Visit(sql, arguments, [&](const Row& row) {
      values.push_back(read(row));
      return true;
    });
    return values;
  }

  template <typename Read>
  auto First(const std::string& sql, const Arguments& arguments, const Read& read) {
    std::optional<std::invoke_result_t<Read, const Row&>> value;
    Visit(sql, arguments, [&](const Row& row) {
      value = read(row);
      return false;
    });
    return value;
  }

  // The first column of the first row, unless there is no row or it is NULL.
  std::optional<int64_t> Integer(const std::string& sql, const Arguments& arguments = {});

  // Statements fail soon after `is_unwanted` says so. An empty function ends that.
  void InterruptWhen(std::function<bool()> is_unwanted);

  size_t prepared_statements() const { return statements_.size(); }
  bool InTransaction() const;
  // Rolls back the open transaction, if there is one.
  void Abandon() noexcept;

  const std::string& path() const { return path_; }
  sqlite3* handle() const { return connection_.get(); }

 private:
  void Check(int code) const;

  std::string path_;
  std::function<bool()> is_unwanted_;
  std::unique_ptr<sqlite3, int (*)(sqlite3*)> connection_;
  std::unordered_map<std::string, sqlite3_stmt*> statements_;
};

}  // namespace ridgeline::storage
