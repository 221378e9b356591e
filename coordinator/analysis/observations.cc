#include "coordinator/analysis/observations.h"

#include <absl/strings/str_join.h>

#include <cmath>

#include "coordinator/analysis/ratios.h"
#include "coordinator/analysis/row_flags.h"
#include "coordinator/analysis/row_text.h"
#include "measure/columns.h"

namespace ridgeline {

Observations::Observations(const Columns& extra) {
  part_columns_ = {ColumnNames(Of::kCase),
                   {col::kHardwareId, col::kDeviceId, col::kDeviceName, col::kDeviceKind,
                    col::kBackend, col::kSource, col::kPowerScope},
                   {}};
  part_columns_[0].emplace_back(col::kPublishedModel);
  std::set<std::string> wanted = {col::kSweepId,  col::kStatus,       col::kTokensPerSec,
                                  col::kLatencyS, col::kLatencyMeanS, col::kJoulesPerToken,
                                  col::kFlags,    col::kSamples,      col::kFailedRequests};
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
  if (!row.has_model()) return;
  const auto figure = [&](const std::string& column) { return row.Number(column).value_or(NAN); };
  Observation& added =
      all_.emplace_back(Observation{.ok = Stands(row),
                                    .has_median = row.own(),
                                    .tokens_per_sec = figure(col::kTokensPerSec),
                                    .mean_tokens_per_sec = MeanRate(row),
                                    .latency_s = figure(col::kLatencyS),
                                    .latency_mean_s = figure(col::kLatencyMeanS),
                                    .joules_per_token = figure(col::kJoulesPerToken)});
  for (size_t part = 0; part < part_columns_.size(); ++part) {
    std::vector<Cell> cells = row.Select(part_columns_[part]);
    if (part == 1) cells.insert(cells.end(), {DeviceText(row), absl::StrJoin(CaveatsOf(row), ",")});
    const auto [kept, is_new] = parts_.insert(std::move(cells));
    added.parts[part] = &*kept;
    if (part == 1 && is_new)
      hardware_.Add(row.Text(col::kHardwareId), row.Text(col::kDeviceId),
                    row.Text(col::kDeviceName));
    if (part == 0) {
      if (is_new) same_cases_[&*kept] = CaseCells(lengths_.Snapped(row), part_columns_[0]);
      added.same_case = &same_cases_[&*kept];
    }
    if (part == 0 && is_new && !row.Text(col::kModelDigest).empty())
      digests_[{row.At(col::kModel), int64_t{row.Text(col::kWeights) == "random"}}].insert(
          row.At(col::kModelDigest));
  }
}

Cell Observations::At(const Observation& observation, const std::string& column) const {
  if (column == "hardware") {
    const std::string key = hardware_.KeyOf(ExactText(At(observation, col::kHardwareId)),
                                            ExactText(At(observation, col::kDeviceName)));
    return key.empty() ? At(observation, "device") : Cell(key);
  }
  if (column != "variant") {
    const auto [part, index] = positions_.at(column);
    return (*observation.parts[part])[index];
  }
  // A row with no digest is taken for the published model, if only one of that name is known.
  // One that does not say its weights is taken for the random one, if only that is known.
  const Cell& model = (*observation.same_case)[positions_.at(col::kModel).second];
  const Cell weights = At(observation, col::kWeights);
  const bool only_random = weights.index() == 0 && !digests_.contains({model, int64_t{0}}) &&
                           digests_.contains({model, int64_t{1}});
  const int64_t random = weights == Cell("random") || only_random ? 1 : 0;
  const auto known = digests_.find({model, random});
  if (known == digests_.end() || known->second.size() == 1) return random;
  return random + 2 * std::distance(known->second.begin(),
                                    known->second.find(At(observation, col::kModelDigest)));
}

std::vector<Cell> Observations::SelectCase(const Observation& observation,
                                           const Columns& columns) const {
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
                                       const Columns& columns) const {
  std::vector<Cell> cells;
  cells.reserve(columns.size());
  for (const std::string& column : columns) cells.push_back(At(observation, column));
  return cells;
}

}  // namespace ridgeline
