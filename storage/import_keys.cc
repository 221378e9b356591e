#include "storage/import_keys.h"

#include <absl/strings/numbers.h>
#include <absl/strings/str_cat.h>

#include "measure/columns.h"

namespace ridgeline::storage {
namespace {

// As KeyPrefix, of a stored row whose fingerprint is ?1.
constexpr const char* kPrefixOfStored =
    "?1 || char(10) || coalesce(kernels, '') || char(10) || coalesce(quantization, '') || char(10)"
    " || coalesce(engine_version, '') || char(10)";

// `start` is SQL. No key goes on with a character past 'z'.
std::string KeyStartsWith(const std::string& start) {
  return absl::StrCat(" (import_key > ", start, " AND import_key < ", start, " || '~')");
}

}  // namespace

std::string KeyPrefix(const std::string& fingerprint, const std::string& kernels,
                      const std::string& quantization, const std::string& engine_version) {
  return absl::StrCat(fingerprint, "\n", kernels, "\n", quantization, "\n", engine_version, "\n");
}

std::string RevisedKey(const std::string& key, const std::string& hash) { return key + "+" + hash; }

std::optional<int64_t> FindUnrevised(Database& db, const std::string& key) {
  const size_t last = key.find_last_of("+\n");
  if (key.find('\n') == std::string::npos || key[last] != '+') return std::nullopt;
  const auto second =
      db.Integer("SELECT result_id FROM result_rows WHERE import_key = ?", {key.substr(0, last)});
  return second ? second : FindFirstReading(db, key);
}

bool HasRevision(Database& db, const std::string& key) {
  static const std::string sql =
      absl::StrCat("SELECT 1 FROM result_rows WHERE", KeyStartsWith("?1 || '+'"));
  return key.find('\n') != std::string::npos && db.Integer(sql, {key}).has_value();
}

std::optional<int64_t> FindFirstReading(Database& db, const std::string& key) {
  if (key.find('\n') == std::string::npos) return std::nullopt;
  const std::string prefix = key.substr(0, key.rfind('\n') + 1);
  static const std::string sql = absl::StrCat(
      "SELECT min(result_id) FROM (SELECT result_id FROM result_rows WHERE",
      KeyStartsWith("?1 || '/'"), " AND ", kPrefixOfStored,
      " = ?2 UNION ALL SELECT result_id FROM result_rows WHERE", KeyStartsWith("?2 || '/'"), ")");
  return db.Integer(sql, {key.substr(0, key.find('\n')), prefix});
}

std::string SettleKey(Database& db, const std::string& key, const std::vector<Cell>& cells) {
  const auto text = [&](const Column& column) {
    const auto* value = std::get_if<std::string>(&cells[column.index]);
    return value != nullptr ? *value : "";
  };
  const size_t slash = key.find('/');
  int64_t repeat = 0;
  if (!text(col::kAgent).empty() || key.find('\n') != std::string::npos ||
      slash == std::string::npos || !absl::SimpleAtoi(key.substr(slash + 1), &repeat))
    return key;
  const std::string fingerprint = key.substr(0, slash);
  const std::string prefix = KeyPrefix(fingerprint, text(col::kKernels), text(col::kQuantization),
                                       text(col::kEngineVersion));
  const std::optional<int64_t> alike = db.Integer(
      absl::StrCat("SELECT ", kPrefixOfStored, " = ?2 FROM result_rows WHERE import_key = ?3"),
      {fingerprint, prefix, key});
  if (alike == 1) return key;
  const std::optional<std::string> later = db.First(
      "SELECT import_key FROM result_rows WHERE import_key >= ?1 || '0' AND import_key < ?1 || '~' "
      "OR import_key = ?2",
      {prefix, prefix + key.substr(slash)}, [](const Row& row) { return row.Text(0); });
  return later.value_or(alike ? prefix + key.substr(slash) : key);
}

}  // namespace ridgeline::storage
