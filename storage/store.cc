#include "storage/store.h"

#include <absl/strings/str_replace.h>

#include <unistd.h>

#include <cstdlib>
#include <filesystem>

#include "storage/migrations.h"

namespace ridgeline::storage {
namespace {

constexpr size_t kMostIdleReaders = 4;

template <typename Call>
absl::Status Caught(const Call& call) {
  try {
    return call();
  } catch (const Failure& failure) {
    return failure.status();
  } catch (const std::exception& error) {
    return absl::InternalError(error.what());
  }
}

void CheckForDamage(Database& db) {
  const std::string finding =
      *db.First("PRAGMA quick_check(1)", {}, [](const Row& row) { return row.Text(0); });
  if (finding == "ok") return;
  throw Failure(absl::DataLossError(db.path() + " is damaged (" +
                                    absl::StrReplaceAll(finding, {{"\n", " "}}) +
                                    ") and was left untouched; restore a backup"));
}

}  // namespace

absl::StatusOr<std::unique_ptr<Store>> Store::Open(const std::string& path, Purpose purpose) {
  std::error_code ignored;  // Opening the file reports it.
  std::filesystem::create_directories(std::filesystem::path(path).parent_path(), ignored);
  std::unique_ptr<Store> store;
  absl::Status opened = Caught([&]() -> absl::Status {
    store.reset(new Store(path));
    Database& db = store->db_;
    // These two only read, and come first because even choosing a journal mode writes.
    const bool current = IsCurrent(db);
    if (!current && purpose == Purpose::kRead && access(path.c_str(), W_OK) != 0)
      return OpenCopy(path, store);
    if (purpose == Purpose::kWrite || !current) {
      CheckForDamage(db);
      db.ExecuteScript("PRAGMA journal_mode=WAL");
    }
    db.ExecuteScript(
        "PRAGMA synchronous=FULL; PRAGMA foreign_keys=ON; PRAGMA temp_store=MEMORY;"
        " PRAGMA cache_size=-32000; PRAGMA journal_size_limit=64000000; PRAGMA "
        "wal_autocheckpoint=2500");
    if (current) return absl::OkStatus();
    bool held_keys = false;
    absl::Status migrated = store->Write([&](Database& locked) {
      held_keys = Migrate(locked);
      return absl::OkStatus();
    });
    if (migrated.ok() && held_keys) db.ExecuteScript("VACUUM; PRAGMA wal_checkpoint(TRUNCATE)");
    return migrated;
  });
  if (!opened.ok()) return opened;
  return store;
}

absl::Status Store::OpenCopy(const std::string& path, std::unique_ptr<Store>& store) {
  std::string folder = std::filesystem::temp_directory_path() / "ridgeline-XXXXXX";
  if (mkdtemp(folder.data()) == nullptr)
    return absl::UnavailableError(path + " is read-only and of an earlier release, and " + folder +
                                  " cannot be made for its upgraded copy; set TMPDIR");
  const std::shared_ptr<void> remover(nullptr, [folder](void*) {
    std::error_code ignored;
    std::filesystem::remove_all(folder, ignored);
  });
  const std::string copy = folder + "/results.db";
  if (absl::Status copied = CopyDatabase(path, copy); !copied.ok()) return copied;
  absl::StatusOr<std::unique_ptr<Store>> upgraded = Open(copy);
  if (!upgraded.ok()) return upgraded.status();
  store = *std::move(upgraded);
  store->copy_remover_ = remover;
  return absl::OkStatus();
}

absl::Status Store::WriteWith(const Step& step) {
  const std::scoped_lock lock(mutex_);
  if (!damage_.ok()) return damage_;
  if (writing_) return WritePart(step);
  writing_ = true;
  lost_ = absl::OkStatus();
  absl::Status status = Caught([&] {
    db_.Execute("BEGIN IMMEDIATE");
    absl::Status outcome = step(db_);
    outcome.Update(lost_);
    if (outcome.ok()) db_.Execute("COMMIT");
    return outcome;
  });
  db_.Abandon();
  writing_ = false;
  if (absl::IsDataLoss(status)) damage_ = status;
  return status;
}

absl::Status Store::WritePart(const Step& step) {
  if (!lost_.ok()) return lost_;
  absl::Status status = Caught([&] {
    db_.Execute("SAVEPOINT part");
    return step(db_);
  });
  if (absl::IsDataLoss(status)) damage_ = status;
  // A full disk can take the whole transaction with it, and later parts would then commit alone.
  if (!damage_.ok() || !db_.InTransaction()) return lost_ = status;
  lost_ = Caught([&] {
    if (!status.ok()) db_.Execute("ROLLBACK TO part");
    db_.Execute("RELEASE part");
    return absl::OkStatus();
  });
  return status;
}

absl::Status Store::ReadWith(const Step& step) {
  if (path() == kInMemory) return WriteWith(step);
  std::unique_ptr<Database> reader;
  if (const std::scoped_lock lock(readers_mutex_); !idle_readers_.empty()) {
    reader = std::move(idle_readers_.back());
    idle_readers_.pop_back();
  }
  absl::Status status = Caught([&] {
    if (!reader) {
      reader = std::make_unique<Database>(path());
      reader->ExecuteScript("PRAGMA query_only=ON");
    }
    reader->Execute("BEGIN");
    absl::Status outcome = step(*reader);
    reader->InterruptWhen({});
    reader->Execute("ROLLBACK");
    return outcome;
  });
  const std::scoped_lock lock(readers_mutex_);
  // Each shape of filter leaves a statement behind.
  if (status.ok() && idle_readers_.size() < kMostIdleReaders && reader->prepared_statements() < 200)
    idle_readers_.push_back(std::move(reader));
  return status;
}

absl::Status ReadAlone(const std::string& path,
                       const std::function<absl::Status(Database&)>& body) {
  return Caught([&] {
    Database db(path);
    if (path == Store::kInMemory) Migrate(db);
    db.ExecuteScript("PRAGMA query_only=ON");
    return body(db);
  });
}

absl::Status CopyDatabase(const std::string& path, const std::string& file) {
  return Caught([&] {
    Database db(path);
    IsCurrent(db);  // Refuses what is not Ridgeline's to read.
    db.Execute("VACUUM INTO ?", {file});
    return absl::OkStatus();
  });
}

}  // namespace ridgeline::storage
