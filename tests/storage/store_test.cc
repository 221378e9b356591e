#include "storage/store.h"

#include <gmock/gmock.h>

#include "measure/columns.h"
#include "storage/migrations.h"
#include "storage/sweeps.h"
#include "tests/support/files.h"

namespace ridgeline::storage {
namespace {

using ::testing::HasSubstr;

class StoreTest : public ::testing::Test {
 protected:
  template <typename Body>
  absl::Status With(const Body& body) {
    const auto store = Store::Open(path_);
    return store.ok() ? (*store)->Write(body) : store.status();
  }

  void ExpectRefusedAndUntouched(const std::string& cause) {
    const std::string before = ReadBytes(path_);
    const absl::Status status = Store::Open(path_).status();
    EXPECT_THAT(status.message(), HasSubstr(cause));
    EXPECT_THAT(status.message(), HasSubstr(path_));
    EXPECT_EQ(ReadBytes(path_), before);
  }

  static int64_t AddSweep(Database& db, const std::string& name) {
    return InsertSweep(db, {.name = name},
                       {.idempotency_key = std::to_string(AllSweeps(db).size())});
  }

  TempFolder folder_;
  std::string path_ = folder_.path() / "results.db";
};

TEST_F(StoreTest, IsDurableAndMarkedAsOurs) {
  EXPECT_TRUE(With([](Database& db) {
                EXPECT_EQ(
                    db.First("PRAGMA journal_mode", {}, [](const Row& row) { return row.Text(0); }),
                    "wal");
                EXPECT_EQ(db.Integer("PRAGMA synchronous"), 2);
                EXPECT_EQ(db.Integer("PRAGMA foreign_keys"), 1);
                EXPECT_EQ(db.Integer("PRAGMA application_id"), 0x52444745);
                return absl::OkStatus();
              }).ok());
}

TEST_F(StoreTest, ListsTheViewsColumnsInOrder) {
  EXPECT_TRUE(With([](Database& db) {
                std::vector<std::string> listed;
                for (const Column* column : ResultColumns()) {
                  listed.push_back(column->name + (column->is_numeric() ? " number" : " text"));
                }
                EXPECT_EQ(listed, db.All("SELECT name || iif(type = 'TEXT', ' text', ' number')"
                                         " FROM pragma_table_info('results')",
                                         {}, [](const Row& row) { return row.Text(0); }));
                return absl::OkStatus();
              }).ok());
}

TEST_F(StoreTest, KeepsNothingOfAFailedTransaction) {
  EXPECT_FALSE(With([](Database& db) {
                 AddSweep(db, "refused");
                 return absl::AbortedError("no");
               }).ok());
  EXPECT_FALSE(With([](Database& db) {
                 AddSweep(db, "broken");
                 db.Execute("INSERT INTO samples VALUES (99, 0, 0, 0, 1, NULL, NULL, NULL)");
                 return absl::OkStatus();
               }).ok());
  EXPECT_TRUE(With([](Database& db) {
                EXPECT_TRUE(AllSweeps(db).empty());
                return absl::OkStatus();
              }).ok());
}

TEST_F(StoreTest, FindsSweepsByIdAndName) {
  EXPECT_TRUE(With([](Database& db) {
                for (const char* name : {"nightly", "x'; DROP TABLE sweeps", "nightly", "2026"})
                  AddSweep(db, name);
                EXPECT_EQ(*ResolveSweep(db, "2"), 2);
                EXPECT_EQ(*ResolveSweep(db, "x'; DROP TABLE sweeps"), 2);
                EXPECT_EQ(*ResolveSweep(db, "nightly"), 3);
                EXPECT_EQ(*ResolveSweep(db, "nightly~1"), 1);
                EXPECT_EQ(*ResolveSweep(db, "2026"), 4);
                EXPECT_TRUE(absl::IsNotFound(ResolveSweep(db, "nightly~2").status()));
                return absl::OkStatus();
              }).ok());
}

TEST_F(StoreTest, UpgradesAnOlderSchemaAndKeepsItsRows) {
  {
    Database old(path_);
    Migrate(old, 1);
    old.Execute(
        "INSERT INTO sweeps VALUES (1, 'key', 'old', 'ridgeline', '', '', 0, x'', 'finished', "
        "NULL, '', '', '')");
    old.Execute("INSERT INTO result_rows (sweep_id, status, latency_s) VALUES (1, 'ok', 7)");
  }
  EXPECT_TRUE(With([](Database& db) {
                EXPECT_TRUE(IsCurrent(db));
                EXPECT_EQ(db.Integer("SELECT latency_s FROM results WHERE sweep_name = 'old'"), 7);
                return absl::OkStatus();
              }).ok());
}

TEST_F(StoreTest, LeavesOtherFilesUntouched) {
  Database(path_).ExecuteScript("CREATE TABLE recipes (name)");
  ExpectRefusedAndUntouched("another program's database");
  folder_.Write("results.db", std::string(5000, 'x'));
  ExpectRefusedAndUntouched("not a database");
}

TEST_F(StoreTest, LeavesADamagedFileUntouched) {
  ASSERT_TRUE(Store::Open(path_).ok());
  std::string bytes = ReadBytes(path_);
  folder_.Write("results.db", bytes.replace(size_t{3} * 4096, 4096, 4096, '\xFF'));
  ExpectRefusedAndUntouched("restore a backup");
  folder_.Write("results.db", bytes.substr(0, 10'000));
  ExpectRefusedAndUntouched("restore a backup");
}

TEST_F(StoreTest, KeepsNoPartOfAGroupThatFillsTheDiskAndGoesOnAfter) {
  const auto store = *Store::Open(path_);
  const auto add = [&](const std::string& name) {
    return store->Write([&](Database& db) {
      AddSweep(db, name);
      return absl::OkStatus();
    });
  };
  const absl::Status group = store->Write([&](Database& db) {
    db.Execute("PRAGMA max_page_count=200");
    EXPECT_TRUE(add("before").ok());
    EXPECT_THAT(add(std::string(1 << 20, 'x')).message(), HasSubstr("free space"));
    add("after").IgnoreError();
    return absl::OkStatus();
  });
  ASSERT_TRUE(add("later").ok());
  EXPECT_EQ(Database(path_).Integer("SELECT count(*) FROM sweeps"), group.ok() ? 3 : 1);
}

TEST_F(StoreTest, ReadsAndCopiesWhileAnotherWrites) {
  const std::string copy = folder_.path() / "copy.db";
  EXPECT_TRUE(With([&](Database& writer) {
                AddSweep(writer, "uncommitted");
                const auto store = *Store::Open(path_, Store::Purpose::kRead);
                EXPECT_TRUE(CopyDatabase(path_, copy).ok());
                return store->Read([](Database& db) {
                  EXPECT_TRUE(AllSweeps(db).empty());
                  return absl::OkStatus();
                });
              }).ok());
  Database copied(copy);
  EXPECT_TRUE(IsCurrent(copied));
}

TEST_F(StoreTest, CopiesAnOlderSchemaWithoutUpgradingEitherFile) {
  {
    Database old(path_);
    Migrate(old, 1);
  }
  const std::string copy = path_ + ".copy";
  ASSERT_TRUE(CopyDatabase(path_, copy).ok());
  for (const std::string& file : {path_, copy})
    EXPECT_EQ(Database(file).Integer("PRAGMA user_version"), 1) << file;
}

TEST_F(StoreTest, LeavesALaterReleasesFileUntouched) {
  ASSERT_TRUE(Store::Open(path_).ok());
  Database(path_).ExecuteScript("PRAGMA user_version=999");
  ExpectRefusedAndUntouched("upgrade Ridgeline");
}

}  // namespace
}  // namespace ridgeline::storage
