
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>

#include <algorithm>
#include <span>

#include "common/system/status.h"
#include "common/text/text.h"
#include "coordinator/analysis/row_text.h"
#include "coordinator/present/comparison_output.h"

namespace ridgeline {
namespace {

void AddObjections(std::string_view heading, std::span<const Objection> objections,
                   std::vector<std::string>& lines) {
  constexpr size_t kMostNamed = 10;
  if (objections.empty()) return;
  lines.push_back(absl::StrCat(heading, ": ", Counted(std::ssize(objections), "case")));
  for (const Objection& one : objections.first(std::min(objections.size(), kMostNamed))) {
    lines.push_back(absl::StrCat("  ", WorkText(one.row), " of ", SetupText(one.row), " on ",
                                 DeviceText(one.row), ": ", Printable(one.reason), ".",
                                 one.sure() ? "" : " To decide, " + one.to_decide + "."));
  }
  if (objections.size() > kMostNamed)
    lines.push_back(absl::StrCat("  And ", objections.size() - kMostNamed, " more."));
}

}  // namespace

absl::Status GateOutcome(std::vector<Objection> objections, double limit) {
  if (objections.empty()) return absl::OkStatus();
  const auto open = std::ranges::stable_partition(objections, &Objection::sure);
  const std::string slower = absl::StrCat("over ", 100 * limit, "% slower");
  std::vector<std::string> lines;
  AddObjections("broken, missing or " + slower, {objections.begin(), open.begin()}, lines);
  AddObjections("undecided, and perhaps " + slower, open, lines);
  const std::string message = absl::StrJoin(lines, "\n");
  return objections.front().sure() ? absl::AbortedError(message) : UndecidedError(message);
}

}  // namespace ridgeline
