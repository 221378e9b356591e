#include "coordinator/analysis/row_text.h"

#include <absl/strings/str_cat.h>

#include "common/text.h"

namespace ridgeline {

std::string DeviceText(const ResultRow& row) {
  return Printable(
      absl::StrCat(row.Text("device_name"),
                   row.Text("device_kind") == "software" ? ", a software device (" : " (",
                   row.Text("device_id"), ")"));
}

std::string SetupText(const ResultRow& row) {
  const int64_t threads = row.Count("threads");
  return Printable(absl::StrCat(row.Text("model"),
                                row.Text("weights") == "random" ? " with random weights, " : ", ",
                                row.Text("precision"), ", ", row.Text("kernels"), " kernels",
                                threads > 0 ? ", " + Counted(threads, "thread") : ""));
}

std::string WorkText(const ResultRow& row) {
  const std::string new_tokens = row.Text("new_tokens");
  return Printable(absl::StrCat(row.Text("phase"), " ", row.Text("sequence_length"), "×",
                                row.Text("batch_size"), new_tokens.empty() ? "" : " +",
                                new_tokens));
}

std::string Shown(const ResultRow& row, std::string_view column, std::string (*show)(double)) {
  const std::optional<double> number = row.Number(column);
  return number ? show(*number) : "";
}

}  // namespace ridgeline
