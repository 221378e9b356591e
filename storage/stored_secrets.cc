#include "storage/stored_secrets.h"

#include <absl/strings/str_cat.h>

#include "common/text/secrets.h"
#include "measure/columns.h"

namespace ridgeline::storage {
namespace {

// Rewrites each distinct text of a column with `mask`, and returns how many rows that changed.
int64_t MaskColumn(Database& db, const char* table, const std::string& column,
                   const std::function<std::string(std::string)>& mask) {
  int64_t changed = 0;
  for (const std::string& text : db.All(
           absl::StrCat("SELECT DISTINCT ", column, " FROM ", table, " WHERE ", column, " NOTNULL"),
           {}, [](const Row& row) { return row.Text(0); })) {
    if (const std::string masked = mask(text); masked != text) {
      changed +=
          db.Execute(absl::StrCat("UPDATE ", table, " SET ", column, " = ? WHERE ", column, " = ?"),
                     {masked, text});
    }
  }
  return changed;
}

}  // namespace

std::optional<v1::Result> MaskSecretsOfRow(std::vector<Cell>& cells, const v1::Result& details) {
  auto* const declaration = std::get_if<std::string>(&cells[col::kEngineDeclaration.index]);
  if (declaration == nullptr) return std::nullopt;
  const std::vector<std::string> secrets = MaskDeclaration(*declaration);
  if (auto* const error = std::get_if<std::string>(&cells[col::kError.index]))
    *error = MaskedError(*error, secrets);
  v1::Result masked = details;
  for (v1::Sample& sample : *masked.mutable_samples())
    sample.set_error(MaskedError(sample.error(), secrets));
  return masked;
}

bool MaskStoredSecrets(Database& db) {
  std::vector<std::string> secrets;
  const auto of_declaration = [&](std::string declaration) {
    std::ranges::move(MaskDeclaration(declaration), std::back_inserter(secrets));
    return declaration;
  };
  const auto of_error = [&](std::string error) { return MaskedError(std::move(error), secrets); };
  int64_t changed = MaskColumn(db, "places", col::kEngineDeclaration, of_declaration);
  changed += MaskColumn(db, "result_rows", col::kEngineDeclaration, of_declaration);
  changed += MaskColumn(db, "result_rows", col::kError, of_error);
  changed += MaskColumn(db, "samples", col::kError, of_error);
  changed += MaskColumn(db, "crashes", "last_error", of_error);
  return changed > 0;
}

}  // namespace ridgeline::storage
