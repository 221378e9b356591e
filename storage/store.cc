#include "storage/store.h"

#include <filesystem>

#include "storage/migrations.h"

namespace ridgeline::storage {

absl::StatusOr<std::unique_ptr<Store>> Store::Open(const std::string& path) {
  std::error_code ignored;  // Opening the file reports it.
  std::filesystem::create_directories(std::filesystem::path(path).parent_path(), ignored);
  try {
    std::unique_ptr<Store> store(new Store(path));
    Database& db = store->db_;
    // This only reads, and comes first because even choosing a journal mode writes.
    const bool current = IsCurrent(db);
    db.ExecuteScript("PRAGMA journal_mode=WAL; PRAGMA synchronous=FULL; PRAGMA foreign_keys=ON");
    if (current) return store;
    absl::Status migrated = store->Write([](Database& locked) {
      Migrate(locked);
      return absl::OkStatus();
    });
    if (!migrated.ok()) return migrated;
    return store;
  } catch (const Failure& failure) {
    return failure.status();
  }
}

absl::Status Store::ReadAlone(const std::function<absl::Status(Database&)>& body) {
  if (db_.path() == kInMemory) return Read(body);
  try {
    Database db(db_.path());
    db.ExecuteScript("PRAGMA query_only=ON");
    return Transact(db, "BEGIN", body);
  } catch (const Failure& failure) {
    return failure.status();
  }
}

}  // namespace ridgeline::storage
