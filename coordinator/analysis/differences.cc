#include "coordinator/analysis/differences.h"

#include <absl/strings/str_cat.h>

#include <array>
#include <cmath>

#include "common/system/status.h"
#include "common/text/key_values.h"
#include "common/text/text.h"

namespace ridgeline {
namespace {

KeyValues TagsOf(const ResultRow& row) {
  return KeyValuesIn(row.Text(col::kTags)).value_or(KeyValues());
}

class Differences {
 public:
  void Note(std::string_view name, const std::string& a, const std::string& b) {
    if (a == b) return;
    const std::string line = Printable(
        absl::StrCat(name, ": ", a.empty() ? "unknown" : a, " → ", b.empty() ? "unknown" : b));
    if (std::ranges::count(lines_, line) == 0) lines_.push_back(line);
  }

  void NoteEach(const auto& a, const auto& b, const std::string& prefix = "") {
    std::map<std::string, std::array<std::string, 2>> both;
    for (const auto& [name, value] : a) both[name][0] = value;
    for (const auto& [name, value] : b) both[name][1] = value;
    for (const auto& [name, values] : both) Note(prefix + name, values[0], values[1]);
  }

  void NoteColumns(const ResultRow& a, const ResultRow& b) {
    if (a.At(col::kTags) != b.At(col::kTags)) NoteEach(TagsOf(a), TagsOf(b), "tag ");
    for (const std::string& column :
         Columns{col::kDeviceName, col::kDriver, col::kEngineVersion, col::kEngineDeclaration,
                 col::kRidgelineVersion, col::kLabels, col::kThreads, col::kWeights,
                 col::kModelDigest}) {
      // What another tool did not record has not changed.
      const bool unrecorded =
          (!a.own() && a.Text(column).empty()) || (!b.own() && b.Text(column).empty());
      if (a.ok() && b.ok() && !unrecorded) Note(column, a.Text(column), b.Text(column));
    }
    for (const std::string& column : Columns{col::kPeakGflopsPerSec, col::kPeakGbytesPerSec}) {
      const auto before = a.Number(column);
      const auto after = b.Number(column);
      if (a.has_own_ceilings() && b.has_own_ceilings() && before && after &&
          std::abs(*after / *before - 1) > 0.05) {
        Note(column, ThreeDigits(*before), ThreeDigits(*after));
      }
    }
  }

  const std::vector<std::string>& lines() const { return lines_; }

 private:
  std::vector<std::string> lines_;
};

}  // namespace

absl::StatusOr<std::vector<std::string>> OtherDifferences(const std::vector<Pair>& pairs,
                                                          const ProvenanceSource& provenance) {
  static const Columns kOccasion = {col::kSweepId, col::kDeviceId};
  Differences differences;
  std::set<std::pair<std::vector<Cell>, std::vector<Cell>>> seen;
  for (const Pair& pair : pairs) {
    if (!pair.a || !pair.b) continue;
    differences.NoteColumns(*pair.a, *pair.b);
    if (!pair.a->own() || !pair.b->own()) continue;
    if (!seen.emplace(pair.a->Select(kOccasion), pair.b->Select(kOccasion)).second) continue;
    ASSIGN_OR_RETURN(const v1::GetResultResponse a, provenance(*pair.a));
    ASSIGN_OR_RETURN(const v1::GetResultResponse b, provenance(*pair.b));
    differences.NoteEach(a.host().facts(), b.host().facts());
    differences.NoteEach(a.device().facts(), b.device().facts());
  }
  return differences.lines();
}

}  // namespace ridgeline
