#pragma once

#include <absl/status/statusor.h>

#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "storage/sqlite.h"

namespace ridgeline::storage {

// The database file. All access is in transactions: a `body` takes a Database, passes it to the
// functions in storage/'s other headers, and returns absl::Status or absl::StatusOr. If it returns
// an error or one of them fails, nothing that it wrote is kept. Thread-safe.
//
// A fault of the disk or the file is Unavailable or DataLoss, never a code that blames the caller.
class Store {
 public:
  static constexpr const char* kInMemory = ":memory:";

  enum class Purpose {
    kRead,   // Opens at once, and waits for no writer.
    kWrite,  // First reads the whole file for damage, which writing could spread.
  };

  // Creates or upgrades the file. Another program's file, a later release's and one that is found
  // damaged are left untouched. An older one that cannot be written is read through a copy.
  static absl::StatusOr<std::unique_ptr<Store>> Open(const std::string& path,
                                                     Purpose purpose = Purpose::kWrite);

  // Returns once the changes are on disk. Inside another Write it is a part of that one, which can
  // fail alone and is on disk when the whole is.
  template <typename Body>
  auto Write(const Body& body) {
    return Through(&Store::WriteWith, body);
  }

  // Sees what is committed, on a connection of its own, so that a slow `body` holds nobody up.
  template <typename Body>
  auto Read(const Body& body) {
    return Through(&Store::ReadWith, body);
  }

  const std::string& path() const { return db_.path(); }

 private:
  using Step = std::function<absl::Status(Database&)>;

  explicit Store(const std::string& path) : db_(path) {}

  template <typename Body>
  std::invoke_result_t<Body, Database&> Through(absl::Status (Store::*transact)(const Step&),
                                                const Body& body) {
    std::optional<std::invoke_result_t<Body, Database&>> outcome;
    absl::Status status = (this->*transact)([&](Database& db) {
      outcome.emplace(body(db));
      return outcome->ok() ? absl::OkStatus() : absl::CancelledError();
    });
    if (outcome && (status.ok() || !outcome->ok())) return *std::move(outcome);
    return status;
  }

  static absl::Status OpenCopy(const std::string& path, std::unique_ptr<Store>& store);
  absl::Status WriteWith(const Step& step);
  absl::Status WritePart(const Step& step);
  absl::Status ReadWith(const Step& step);

  std::shared_ptr<void> copy_remover_;
  std::recursive_mutex mutex_;
  Database db_;
  bool writing_ = false;
  absl::Status lost_;    // Why SQLite has rolled back the write under way.
  absl::Status damage_;  // Once it is found, nothing more is written.

  std::mutex readers_mutex_;
  std::vector<std::unique_ptr<Database>> idle_readers_;
};

// A connection for `body` alone, which it may set up as it likes. It must not write.
absl::Status ReadAlone(const std::string& path, const std::function<absl::Status(Database&)>& body);

// Writes a snapshot to a file that is new or empty, while others go on writing. An older schema
// stays as it is in both, so the release that wrote it can open the copy.
absl::Status CopyDatabase(const std::string& path, const std::string& file);

}  // namespace ridgeline::storage
