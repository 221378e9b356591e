#pragma once

#include <absl/status/statusor.h>

#include <memory>
#include <mutex>
#include <string>

#include "storage/sqlite.h"

namespace ridgeline::storage {

// The database file. All access is in transactions: a `body` takes a Database, passes it to the
// functions in storage/'s other headers, and returns absl::Status or absl::StatusOr. If it returns
// an error or one of them fails, nothing that it wrote is kept. Thread-safe.
class Store {
 public:
  static constexpr const char* kInMemory = ":memory:";

  // Creates or upgrades the file. Another program's file, or a later release's, is left untouched.
  static absl::StatusOr<std::unique_ptr<Store>> Open(const std::string& path);

  // Returns once the changes are on disk.
  template <typename Body>
  auto Write(const Body& body) {
    const std::scoped_lock lock(mutex_);
    return Transact(db_, "BEGIN IMMEDIATE", body);
  }

  template <typename Body>
  auto Read(const Body& body) {
    const std::scoped_lock lock(mutex_);
    return Transact(db_, "BEGIN", body);
  }

  // Reads on a connection of its own, so that a slow `body` holds nobody up.
  absl::Status ReadAlone(const std::function<absl::Status(Database&)>& body);

 private:
  explicit Store(const std::string& path) : db_(path) {}

  template <typename Body>
  static std::invoke_result_t<Body, Database&> Transact(Database& db, const char* begin,
                                                        const Body& body) {
    try {
      db.Execute(begin);
      auto outcome = body(db);
      if (outcome.ok()) db.Execute("COMMIT");
      db.Abandon();
      return outcome;
    } catch (const Failure& failure) {
      db.Abandon();
      return failure.status();
    } catch (const std::exception& error) {
      db.Abandon();
      return absl::InternalError(error.what());
    }
  }

  std::mutex mutex_;
  Database db_;
};

}  // namespace ridgeline::storage
