#include "storage/ceilings.h"

#include <absl/strings/str_cat.h>

#include "storage/snapshots.h"

namespace ridgeline::storage {
namespace {

constexpr const char* kHasKey =
    " (device_id, device_name, driver, engine_version, ridgeline_version, precision, threads)"
    " = (?1, ?2, ?3, ?4, ?5, ?6, ?7)";

// The key's values, and then `eighth`.
Database::Arguments KeyAnd(const PlacedDevice& where, const v1::Setup& setup,
                           const Argument& eighth) {
  const v1::Device& device = where.device;
  std::string release = where.host.ridgeline_version();
  for (const char* build : {"runner_build", "probe_build"}) {
    if (device.facts().contains(build)) release += "+" + device.facts().at(build);
  }
  return {device.device_id(),       device.name(), device.driver(),
          device.engine_version(),  release,       setup.precision(),
          int64_t{setup.threads()}, eighth};
}

}  // namespace

int64_t SaveCeilings(Database& db, const PlacedDevice& where, const v1::Setup& setup,
                     const v1::Ceilings& ceilings) {
  const Argument message(ceilings);
  // Among one device's few, since an index of such long blobs is slow to search.
  const std::optional<int64_t> id =
      db.Integer(absl::StrCat("SELECT ceilings.id FROM ceilings CROSS JOIN snapshots ON "
                              "snapshots.id = snapshot WHERE +message = ?8 AND",
                              kHasKey, " ORDER BY snapshot DESC"),
                 KeyAnd(where, setup, message));
  return id ? *id
            : db.Insert("INSERT INTO ceilings VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?)",
                        KeyAnd(where, setup, SaveSnapshot(db, ceilings)));
}

// No agent's device has an empty id.
int64_t SaveImportedCeilings(Database& db, const v1::Ceilings& ceilings) {
  const Database::Arguments values = KeyAnd({}, {}, SaveSnapshot(db, ceilings));
  const std::optional<int64_t> id =
      db.Integer(absl::StrCat("SELECT id FROM ceilings WHERE snapshot = ?8 AND", kHasKey), values);
  return id ? *id : db.Insert("INSERT INTO ceilings VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?)", values);
}

std::optional<StoredCeilings> NewestCeilings(Database& db, const PlacedDevice& where,
                                             const v1::Setup& setup, int64_t sweep_id) {
  return db.First(
      absl::StrCat(
          "SELECT message, EXISTS (SELECT 1 FROM ceilings_used WHERE ceilings_id = ceilings.id"
          " AND sweep_id = ?8) FROM ceilings JOIN snapshots ON snapshots.id = snapshot WHERE",
          kHasKey, " ORDER BY ceilings.id DESC LIMIT 1"),
      KeyAnd(where, setup, sweep_id), [](const Row& row) {
        return StoredCeilings{row.Proto<v1::Ceilings>(0), row.Integer(1) != 0};
      });
}

}  // namespace ridgeline::storage
