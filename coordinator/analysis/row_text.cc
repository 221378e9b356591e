#include "coordinator/analysis/row_text.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>

#include "common/system/checksum.h"
#include "common/text/key_values.h"
#include "common/text/text.h"
#include "measure/keys.h"

namespace ridgeline {

namespace {

// Unlike texts stay unlike.
std::string Brief(const std::string& text) {
  constexpr size_t kLongest = 200;
  if (text.size() <= kLongest) return text;
  return Shortened(ValidUtf8(text.substr(0, kLongest)), kLongest / 2) + Sha256(text).substr(0, 8);
}

}  // namespace

std::string DeviceText(const ResultRow& row) {
  const std::string name = Brief(row.Text(col::kDeviceName));
  if (row.Text(col::kDeviceId).empty()) {
    if (name.empty())
      return Printable(absl::StrCat("an unnamed device (sweep ", row.Text(col::kSweepId), ")"));
    return Printable(absl::StrCat(name, " (imported", row.Text(col::kBackend).empty() ? "" : ", ",
                                  row.Text(col::kBackend), ")"));
  }
  return Printable(
      absl::StrCat(name, row.Text(col::kDeviceKind) == "software" ? ", a software device (" : " (",
                   row.Text(col::kDeviceId), ")"));
}

std::string SetupText(const ResultRow& row) {
  const std::string kernels = row.Text(col::kKernels);
  const int64_t threads = row.Count(col::kThreads);
  std::vector<std::string> parts = {
      !row.has_model() ? row.Text(col::kWorkload)
                       : row.Text(col::kModel) +
                             (row.Text(col::kWeights) == "random" ? " with random weights" : ""),
      row.Text(col::kEngine).empty() || row.Text(col::kEngine) == kOwnEngine
          ? ""
          : "through " + row.Text(col::kEngine),
      PairsText(SettingsIn(row.Text(col::kSettings))),
      row.Text(col::kPrecision),
      row.Text(col::kQuantization),
      row.Text(col::kKvType).empty() ||
              row.Text(col::kKvType) == OwnKvType(row.Text(col::kPrecision))
          ? ""
          : row.Text(col::kKvType) + " KV cache",
      row.Text(col::kSparsity).empty() ? "" : row.Text(col::kSparsity) + " sparse",
      row.Text(col::kDraft).empty() ? ""
                                    : absl::StrCat(Counted(row.Count(col::kDraftTokens), "token"),
                                                   " drafted by ", row.Text(col::kDraft)),
      row.Text(col::kPrompts).empty() ? "" : "prompts from " + row.Text(col::kPrompts),
      row.Count(col::kPowerLimitW) == 0 ? "" : "limited to " + row.Text(col::kPowerLimitW) + " W",
      kernels.empty() || kernels.find('=') != std::string::npos ? kernels : kernels + " kernels",
      threads > 0 ? Counted(threads, "thread") : ""};
  std::erase(parts, "");
  std::ranges::transform(parts, parts.begin(), Brief);
  return Printable(absl::StrJoin(parts, ", "));
}

std::string WorkText(const ResultRow& row) {
  if (!row.has_model()) {
    if (row.Count(col::kThreads) > 0) return Counted(row.Count(col::kThreads), "thread");
    return row.Count(col::kWarps) > 0 ? Counted(row.Count(col::kWarps), "warp") : "whole device";
  }
  const std::string new_tokens = row.Text(col::kNewTokens);
  return Printable(absl::StrCat(
      row.Text(col::kPhase), " ", row.Text(col::kSequenceLength), "×", row.Text(col::kBatchSize),
      new_tokens.empty() ? "" : " +", new_tokens,
      row.Count(col::kCachedTokens) > 0 ? " after " : "", row.Text(col::kCachedTokens),
      row.Count(col::kTurns) > 0 ? " in " + Counted(row.Count(col::kTurns), "turn") : "",
      row.Number(col::kRequestRate) ? " at " + Shown(row, col::kRequestRate, ThreeDigits) + "/s"
                                    : ""));
}

std::string RoofShareText(const ResultRow& row) {
  if (!row.Number(col::kRoofFraction)) return "";
  return absl::StrCat(row.Text(col::kCostBasis) == "estimate" ? "~" : "",
                      Shown(row, col::kRoofFraction, Percent),
                      row.has_own_ceilings() ? "" : " " + row.Text(col::kCeilingBasis));
}

std::string Shown(const ResultRow& row, std::string_view column, std::string (*show)(double)) {
  const std::optional<double> number = row.Number(column);
  return number ? show(*number) : "";
}

}  // namespace ridgeline
