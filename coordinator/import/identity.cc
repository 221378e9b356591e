#include "coordinator/import/identity.h"

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_replace.h>

#include <array>
#include <set>

#include "common/system/checksum.h"
#include "measure/columns.h"
#include "measure/keys.h"
#include "storage/import_keys.h"

namespace ridgeline {
namespace {

Cell CellAt(const std::map<std::string, Cell>& cells, const std::string& column) {
  const auto found = cells.find(column);
  return found != cells.end() ? found->second : Cell();
}

std::vector<Cell> CellsAt(const ForeignRow& row, const std::vector<std::string>& columns) {
  std::vector<Cell> cells(columns.size());
  std::ranges::transform(columns, cells.begin(),
                         [&](const std::string& column) { return CellAt(row.cells, column); });
  return cells;
}

// To six digits, so that it outlasts a spreadsheet.
std::string FirstText(const ForeignRow& row, const char* column) {
  const Cell cell =
      CellAt(row.first_reading.contains(column) ? row.first_reading : row.cells, column);
  const auto* real = std::get_if<double>(&cell);
  return real != nullptr ? absl::StrCat(*real) : ExactText(cell);
}

std::string ShortHash(const std::string& text) { return Sha256(text).substr(0, 32); }

// Stored keys rest on these and on Fingerprint, so neither may change.
constexpr std::array kFingerprinted = {
    "model", "precision",       "device_name", "backend",    "threads",       "measured_at",
    "phase", "sequence_length", "batch_size",  "new_tokens", "cached_tokens", "tokens_per_sec"};

std::string SettingsText(const std::map<std::string, std::string>& settings) {
  return absl::StrJoin(settings, "\n", absl::PairFormatter("="));
}

std::string Fingerprint(const std::string& source, const ForeignRow& row) {
  std::string text = source;
  for (const char* column : kFingerprinted) absl::StrAppend(&text, "\n", FirstText(row, column));
  return ShortHash(text);
}

}  // namespace

std::string PlainSetting(const std::string& value) {
  const std::string lower = absl::AsciiStrToLower(value);
  if (lower == "true" || lower == "false") return lower == "true" ? "1" : "0";
  double number = 0;
  const bool is_number = !absl::StrContains(lower, 'x') &&
                         absl::SimpleAtod(absl::StrReplaceAll(value, {{",", "."}}), &number);
  if (!is_number) return value;
  const bool whole = std::abs(number) < 1e15 && number == std::floor(number);
  return whole ? absl::StrCat(static_cast<int64_t>(number)) : absl::StrCat(number);
}

void NameSetting(ForeignRow& row, const std::string& name, const std::string& value) {
  const std::string named = ExactText(row.cells["kernels"]);
  if (absl::StrContains(" " + named, " " + name + "=")) return;
  row.cells["kernels"] = absl::StrCat(named, named.empty() ? "" : " ", name, "=", value);
}

void KeepStoredReading(ForeignRow& row, const std::string& source) {
  for (const char* column : kFingerprinted) row.first_reading.emplace(column, row.cells[column]);
  for (const char* column : {"kernels", "quantization", "engine_version"})
    row.first_reading.emplace(column, row.cells[column]);
  row.stored_source = source;
  row.stored_settings = row.settings;
}

void TellApart(std::vector<ForeignRow>& rows) {
  const std::vector<std::string> of_setup = {"model",   "precision",   "quantization", "kernels",
                                             "threads", "device_name", "backend"};
  std::vector<std::string> of_case = ColumnNames(Of::kCase);
  of_case.insert(of_case.end(), {"device_name", "backend"});
  // Runs of one server at other loads are to be told from another's too, and mean lengths vary.
  const std::vector<std::string> of_server = Without(of_case, WorkColumns());
  std::map<std::vector<Cell>, const ForeignRow*> first_of_case;
  // By set-up, so that its other shapes are named alike.
  std::map<std::vector<Cell>, std::set<std::string>> varying;
  for (const ForeignRow& row : rows) {
    const bool serves = CellAt(row.cells, "phase") == Cell("serve") && !row.stored_source.empty();
    const ForeignRow& first =
        *first_of_case.emplace(CellsAt(row, serves ? of_server : of_case), &row).first->second;
    std::vector<std::pair<std::string, std::string>> unlike;
    std::ranges::set_symmetric_difference(first.settings, row.settings, std::back_inserter(unlike));
    for (const auto& [name, value] : unlike) varying[CellsAt(row, of_setup)].insert(name);
  }
  if (varying.empty()) return;
  for (ForeignRow& row : rows) {
    const std::set<std::string>& names = varying[CellsAt(row, of_setup)];
    for (const auto& [name, value] : row.settings) {
      if (names.contains(name)) NameSetting(row, name, value);
    }
  }
}

FileIdentity IdentityOf(const ForeignFile& file) {
  FileIdentity identity;
  std::map<std::string, int> repeats;
  std::set<std::string> first_keys;
  for (const ForeignRow& row : file.rows) {
    const bool revised = !row.stored_source.empty();
    const std::string fingerprint = Fingerprint(revised ? row.stored_source : file.source, row);
    // A sweep has one source, so rows that had another must not find their first one.
    first_keys.insert(absl::StrCat(fingerprint, "/", ++repeats[fingerprint],
                                   revised && row.stored_source != file.source ? file.source : ""));
    const std::string settings = SettingsText(revised ? row.stored_settings : row.settings);
    const std::string stem =
        storage::KeyPrefix(fingerprint, FirstText(row, "kernels"), FirstText(row, "quantization"),
                           FirstText(row, "engine_version")) +
        ShortHash(absl::StrCat(settings, "\n", row.evidence));
    const std::string key = absl::StrCat(stem, "/", ++repeats[stem]);
    identity.keys.push_back(
        revised ? storage::RevisedKey(key, ShortHash(SettingsText(row.settings))) : key);
  }
  identity.uid =
      ShortHash(absl::StrJoin(std::set(identity.keys.begin(), identity.keys.end()), " "));
  identity.first_uid = ShortHash(absl::StrJoin(first_keys, " "));
  return identity;
}

}  // namespace ridgeline
