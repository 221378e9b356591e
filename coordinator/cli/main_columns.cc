#include "coordinator/cli/main_columns.h"

#include "storage/columns.h"

namespace ridgeline {
namespace {

// These tell something only where they differ between rows that agree in those.
const std::map<std::string, Columns> kImpliedBy = {{"model_digest", {"model", "weights"}},
                                                   {"quantization", {"precision", "engine"}}};

Columns DescribingColumns() {
  return Union(
      Union({"sweep_id", "device_name", "device_id", "backend", "model", "phase"}, CaseColumns()),
      {"warps", "status"});
}

}  // namespace

bool AsksForMain(const Columns& asked, Format format) {
  return asked.empty() ? format == Format::kLatex : std::ranges::count(asked, kMainColumns) > 0;
}

MainColumns MainColumns::OfResults() {
  return MainColumns(
      Union(DescribingColumns(),
            {"latency_s", "latency_low_s", "latency_high_s", "tokens_per_sec", "ttft_s", "tpot_s",
             "failed_requests", "bound", "roof_fraction", "flags"}));
}

MainColumns MainColumns::OfListing() {
  return MainColumns(
      Union(DescribingColumns(), {"latency_s", "tokens_per_sec", "failed_requests", "flags"}));
}

void MainColumns::Add(const ResultRow& row) {
  if (first_.empty()) first_ = row.Select(candidates_);
  for (size_t i = 0; i < candidates_.size(); ++i) {
    const std::string& name = candidates_[i];
    if (varies_[i]) continue;
    if (!kImpliedBy.contains(name)) {
      varies_[i] = row.At(name) != first_[i];
    } else if (row.At(name).index() != 0) {
      std::vector<Cell> beside = row.Select(kImpliedBy.at(name));
      beside.emplace_back(name);
      varies_[i] = followers_.emplace(beside, row.At(name)).first->second != row.At(name);
    }
  }
}

bool MainColumns::Tells(size_t index) const {
  constexpr std::array kAlwaysShown = {"device_name", "model",           "phase",     "precision",
                                       "batch_size",  "sequence_length", "new_tokens"};
  const std::string& name = candidates_[index];
  if (first_.empty() || varies_[index]) return true;
  if (first_[index].index() == 0 || name == "sweep_id") return false;
  if (name == "failed_requests") return first_[index] != Cell(int64_t{0});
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
    columns = Union(std::move(columns), name == kMainColumns ? main : Columns{name});
  return columns;
}

}  // namespace ridgeline
