#include "storage/prompts.h"

namespace ridgeline::storage {

static void DeletePromptsWhere(Database& db, const std::string& condition, const Argument& value) {
  db.ExecuteScript("PRAGMA secure_delete=ON");
  db.Execute("DELETE FROM prompt_parts WHERE " + condition, {value});
  db.ExecuteScript("PRAGMA secure_delete=OFF");
}

void StorePrompts(Database& db, const v1::StorePromptsRequest& part, const std::string& now,
                  const std::string& stale_before) {
  DeletePromptsWhere(
      db, "stored_at < ? AND NOT EXISTS (SELECT 1 FROM sweeps WHERE idempotency_key = sweep_key)",
      stale_before);
  db.Execute(
      "INSERT OR IGNORE INTO prompt_parts VALUES (?, ?, ?, ?, ?, ?)",
      {part.idempotency_key(), part.path(), int64_t{part.part()}, part.label(), now, part.text()});
}

std::optional<std::string> FindPromptsLabel(Database& db, const std::string& idempotency_key,
                                            const std::string& path) {
  return db.First("SELECT label FROM prompt_parts WHERE sweep_key = ? AND path = ?",
                  {idempotency_key, path}, [](const Row& row) { return row.Text(0); });
}

std::string PromptsPart(Database& db, int64_t sweep_id, const std::string& label, int64_t part) {
  return db
      .First(
          "SELECT text FROM prompt_parts JOIN sweeps ON idempotency_key = sweep_key"
          " WHERE sweeps.id = ? AND label = ? AND part = ?",
          {sweep_id, label, part}, [](const Row& row) { return row.Text(0); })
      .value_or("");
}

void DeletePrompts(Database& db, int64_t sweep_id) {
  DeletePromptsWhere(db, "sweep_key = (SELECT idempotency_key FROM sweeps WHERE id = ?)", sweep_id);
}

}  // namespace ridgeline::storage
