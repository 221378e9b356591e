#include "coordinator/analysis/observations.h"

#include <absl/strings/str_join.h>

#include <cmath>

#include "coordinator/analysis/ratios.h"
#include "coordinator/analysis/row_flags.h"
#include "coordinator/analysis/row_text.h"
#include "storage/columns.h"

namespace ridgeline {

Observations::Observations(const std::vector<std::string>& extra) {
  part_columns_ = {storage::ColumnNames(storage::Column::Of::kCase),
                   {"hardware_id", "device_id", "device_name", "device_kind", "backend", "source",
                    "power_scope"},
                   {}};
  part_columns_[0].emplace_back("published_model");
  std::set<std::string> wanted = {"sweep_id",  "status",         "tokens_per_sec",
                                  "latency_s", "latency_mean_s", "joules_per_token",
                                  "flags",     "samples",        "failed_requests"};
  for (size_t part = 0; part < part_columns_.size(); ++part) {
    if (part == 2)
      std::ranges::copy_if(extra, std::back_inserter(part_columns_[2]),
                           [&](const std::string& name) { return !positions_.contains(name); });
    for (size_t i = 0; i < part_columns_[part].size(); ++i)
      positions_[part_columns_[part][i]] = {part, i};
    wanted.insert(part_columns_[part].begin(), part_columns_[part].end());
  }
  positions_["device"] = {1, part_columns_[1].size()};
  positions_["caveats"] = {1, part_columns_[1].size() + 1};
  wanted_.assign(wanted.begin(), wanted.end());
}

void Observations::Add(const ResultRow& row) {
  if (IsMatmul(row)) return;
  const auto figure = [&](const char* column) { return row.Number(column).value_or(NAN); };
  Observation& added =
      all_.emplace_back(Observation{.ok = Stands(row),
                                    .has_median = row.own(),
                                    .tokens_per_sec = figure("tokens_per_sec"),
                                    .mean_tokens_per_sec = MeanRate(row),
                                    .latency_s = figure("latency_s"),
                                    .latency_mean_s = figure("latency_mean_s"),
                                    .joules_per_token = figure("joules_per_token")});
  for (size_t part = 0; part < part_columns_.size(); ++part) {
    std::vector<Cell> cells = row.Select(part_columns_[part]);
    if (part == 1) cells.insert(cells.end(), {DeviceText(row), absl::StrJoin(CaveatsOf(row), ",")});
    const auto [kept, is_new] = parts_.insert(std::move(cells));
    added.parts[part] = &*kept;
    if (part == 1 && is_new)
      hardware_.Add(row.Text("hardware_id"), row.Text("device_id"), row.Text("device_name"));
    if (part == 0) {
      if (is_new) same_cases_[&*kept] = CaseCells(lengths_.Snapped(row), part_columns_[0]);
      added.same_case = &same_cases_[&*kept];
    }
    if (part == 0 && is_new && !row.Text("model_digest").empty())
      digests_[{row.At("model"), int64_t{row.Text("weights") == "random"}}].insert(
          row.At("model_digest"));
  }
}

Cell Observations::At(const Observation& observation, const std::string& column) const {
  if (column == "hardware") {
    const std::string key = hardware_.KeyOf(ExactText(At(observation, "hardware_id")),
                                            ExactText(At(observation, "device_name")));
    return key.empty() ? At(observation, "device") : Cell(key);
  }
  if (column != "variant") {
    const auto [part, index] = positions_.at(column);
    return (*observation.parts[part])[index];
  }
  // A row with no digest is taken for the published model, if only one of that name is known.
  // One that does not say its weights is taken for the random one, if only that is known.
  const Cell& model = (*observation.same_case)[positions_.at("model").second];
  const Cell weights = At(observation, "weights");
  const bool only_random = weights.index() == 0 && !digests_.contains({model, int64_t{0}}) &&
                           digests_.contains({model, int64_t{1}});
  const int64_t random = weights == Cell("random") || only_random ? 1 : 0;
  const auto known = digests_.find({model, random});
  if (known == digests_.end() || known->second.size() == 1) return random;
  return random + 2 * std::distance(known->second.begin(),
                                    known->second.find(At(observation, "model_digest")));
}

std::vector<Cell> Observations::SelectCase(const Observation& observation,
                                           const std::vector<std::string>& columns) const {
  std::vector<Cell> cells;
  cells.reserve(columns.size());
  for (const std::string& column : columns) {
    const auto position = positions_.find(column);
    const bool of_case = position != positions_.end() && position->second.first == 0;
    cells.push_back(of_case ? (*observation.same_case)[position->second.second]
                            : At(observation, column));
  }
  return cells;
}

std::vector<Cell> Observations::Select(const Observation& observation,
                                       const std::vector<std::string>& columns) const {
  std::vector<Cell> cells;
  cells.reserve(columns.size());
  for (const std::string& column : columns) cells.push_back(At(observation, column));
  return cells;
}

}  // namespace ridgeline
