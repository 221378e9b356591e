#include "coordinator/analysis/row_text.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>

#include "common/system/checksum.h"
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
  const std::string name = Brief(row.Text("device_name"));
  if (row.Text("device_id").empty()) {
    if (name.empty())
      return Printable(absl::StrCat("an unnamed device (sweep ", row.Text("sweep_id"), ")"));
    return Printable(absl::StrCat(name, " (imported", row.Text("backend").empty() ? "" : ", ",
                                  row.Text("backend"), ")"));
  }
  return Printable(
      absl::StrCat(name, row.Text("device_kind") == "software" ? ", a software device (" : " (",
                   row.Text("device_id"), ")"));
}

std::string SetupText(const ResultRow& row) {
  const std::string kernels = row.Text("kernels");
  const int64_t threads = row.Count("threads");
  std::vector<std::string> parts = {
      IsMatmul(row)
          ? row.Text("workload")
          : row.Text("model") + (row.Text("weights") == "random" ? " with random weights" : ""),
      row.Text("engine").empty() || row.Text("engine") == kOwnEngine
          ? ""
          : "through " + row.Text("engine"),
      row.Text("precision"),
      row.Text("quantization"),
      row.Text("kv_type").empty() || row.Text("kv_type") == OwnKvType(row.Text("precision"))
          ? ""
          : row.Text("kv_type") + " KV cache",
      row.Text("sparsity").empty() ? "" : row.Text("sparsity") + " sparse",
      row.Text("draft").empty() ? ""
                                : absl::StrCat(Counted(row.Count("draft_tokens"), "token"),
                                               " drafted by ", row.Text("draft")),
      row.Count("power_limit_w") == 0 ? "" : "limited to " + row.Text("power_limit_w") + " W",
      kernels.empty() || kernels.find('=') != std::string::npos ? kernels : kernels + " kernels",
      threads > 0 ? Counted(threads, "thread") : ""};
  std::erase(parts, "");
  std::ranges::transform(parts, parts.begin(), Brief);
  return Printable(absl::StrJoin(parts, ", "));
}

std::string WorkText(const ResultRow& row) {
  if (IsMatmul(row)) {
    if (row.Count("threads") > 0) return Counted(row.Count("threads"), "thread");
    return row.Count("warps") > 0 ? Counted(row.Count("warps"), "warp") : "whole device";
  }
  const std::string new_tokens = row.Text("new_tokens");
  return Printable(absl::StrCat(
      row.Text("phase"), " ", row.Text("sequence_length"), "×", row.Text("batch_size"),
      new_tokens.empty() ? "" : " +", new_tokens, row.Count("cached_tokens") > 0 ? " after " : "",
      row.Text("cached_tokens"),
      row.Number("request_rate") ? " at " + Shown(row, "request_rate", ThreeDigits) + "/s" : ""));
}

std::string Shown(const ResultRow& row, std::string_view column, std::string (*show)(double)) {
  const std::optional<double> number = row.Number(column);
  return number ? show(*number) : "";
}

}  // namespace ridgeline
