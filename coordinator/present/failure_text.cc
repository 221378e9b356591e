#include <absl/strings/str_cat.h>

#include "common/text/text.h"
#include "coordinator/analysis/row_flags.h"
#include "coordinator/analysis/row_text.h"
#include "coordinator/present/explanation_text.h"

namespace ridgeline {
namespace {

// An engine's log may follow the cause.
std::string FirstLineOfError(const ResultRow& row) {
  const std::string error = row.Text(col::kError);
  return Shortened(Printable(error.substr(0, error.find('\n'))), 400);
}

std::string FailureFinding(const Rows& alike) {
  const ResultRow& row = alike.front();
  const std::string breakage = Breakage(row);
  const std::string cause =
      row.ok() ? "`query --raw-samples` gives each one's error" : FirstLineOfError(row);
  return absl::StrCat(WorkText(row), " of ", SetupText(row), " on ", DeviceText(row), " ",
                      breakage.empty() ? "was " + Printable(row.Text(col::kStatus)) : breakage,
                      alike.size() > 1 ? absl::StrCat(", like ", alike.size() - 1, " more") : "",
                      cause.empty() ? "" : ": ", cause);
}

}  // namespace

std::vector<std::string> FailureFindings(Rows rows, size_t most_causes) {
  std::erase_if(rows, [](const ResultRow& row) { return !FellShort(row); });
  std::ranges::stable_partition(rows, [](const ResultRow& row) { return !Breakage(row).empty(); });
  const auto groups = GroupBy(rows, [](const ResultRow& row) {
    return std::vector<Cell>{row.At(col::kStatus), FirstLineOfError(row)};
  });
  std::vector<std::string> findings;
  for (size_t i = 0; i < std::min(groups.size(), most_causes); ++i)
    findings.push_back(FailureFinding(groups[i]));
  if (groups.size() > most_causes)
    findings.push_back(absl::StrCat("And ", groups.size() - most_causes, " more causes."));
  return findings;
}

}  // namespace ridgeline
