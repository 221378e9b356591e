#include "coordinator/cli/main_columns.h"

#include "storage/columns.h"

namespace ridgeline {

bool AsksForMain(const Columns& asked, Format format) {
  return asked.empty() ? format == Format::kLatex : std::ranges::count(asked, kMainColumns) > 0;
}

MainColumns MainColumns::OfResults() {
  const Columns described = LedBy({"sweep_id", "device_name", "device_id", "model", "phase"},
                                  Without(CaseColumns(), {"model_digest", "quantization"}));
  return MainColumns(
      LedBy(described, {"warps", "status", "latency_s", "latency_low_s", "latency_high_s",
                        "tokens_per_sec", "ttft_s", "tpot_s", "bound", "roof_fraction", "flags"}));
}

void MainColumns::Add(const ResultRow& row) {
  if (first_.empty()) first_ = row.Select(candidates_);
  for (size_t i = 0; i < candidates_.size(); ++i)
    varies_[i] = varies_[i] || row.At(candidates_[i]) != first_[i];
}

bool MainColumns::Tells(size_t index) const {
  constexpr std::array kAlwaysShown = {"device_name", "model",           "phase",     "precision",
                                       "batch_size",  "sequence_length", "new_tokens"};
  const std::string& name = candidates_[index];
  if (first_.empty() || varies_[index]) return true;
  if (first_[index].index() == 0 || name == "sweep_id") return false;
  if (name == "status") return first_[index] != Cell("ok");
  const storage::Column* column = storage::FindColumn(name);
  return column == nullptr || column->of == storage::Column::Of::kResult ||
         std::ranges::count(kAlwaysShown, name) > 0;
}

Columns MainColumns::Expand(const Columns& asked) const {
  Columns main;
  for (size_t i = 0; i < candidates_.size(); ++i) {
    if (Tells(i)) main.push_back(candidates_[i]);
  }
  if (asked.empty()) return main;
  Columns columns;
  for (const std::string& name : asked)
    columns = LedBy(std::move(columns), name == kMainColumns ? main : Columns{name});
  return columns;
}

}  // namespace ridgeline
