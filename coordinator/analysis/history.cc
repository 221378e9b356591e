#include "coordinator/analysis/history.h"

#include <absl/strings/str_cat.h>

#include <algorithm>
#include <cmath>
#include <span>
#include <tuple>

#include "common/system/status.h"
#include "coordinator/analysis/differences.h"
#include "coordinator/analysis/ratios.h"
#include "storage/columns.h"

namespace ridgeline {
namespace {

const Columns& ColumnsOfACase() {
  static const Columns columns = storage::ColumnNames(storage::Column::Of::kCase);
  return columns;
}

std::vector<Cell> SeriesOf(const ResultRow& row) {
  std::vector<Cell> key;
  for (const std::string& column : ColumnsOfACase()) {
    // In Ridgeline's own rows it tells how the engine computed, which may be what changed.
    key.push_back(column == "quantization" && row.own() ? Cell() : row.At(column));
  }
  // Another tool's device has only a name. One with no name is known to be the same only in its
  // file.
  const bool by_id = !row.Text("device_id").empty() && row.Count("each_class") == 0;
  const char* const device = by_id                             ? "device_id"
                             : row.Text("device_name").empty() ? "sweep_id"
                                                               : "device_name";
  key.insert(key.end(),
             {row.At(device), row.At("backend"), row.At("source"),
              int64_t{row.HasFlag("mean-only")}, int64_t{row.Text("measured_at").empty()}});
  return key;
}

absl::StatusOr<ResultRow> RowWithId(const ResultSource& source, int64_t id) {
  v1::ResultFilter filter;
  RequireOneOf(filter, "result_id", {absl::StrCat(id)});
  ASSIGN_OR_RETURN(const std::vector<ResultRow> rows, AllRows(source, QueryOf(filter)));
  if (rows.empty()) return absl::NotFoundError(absl::StrCat("there is no result ", id));
  return rows.front();
}

}  // namespace

const Columns& Histories::columns() {
  static const Columns columns =
      Union({"result_id", "sweep_id", "source", "each_class", "measured_at", "device_id",
             "device_name", "backend", "flags", "latency_s", "latency_mean_s", "tokens_per_sec"},
            ColumnsOfACase());
  return columns;
}

bool Histories::Add(const ResultRow& row) {
  const auto basis = row.HasFlag("mean-only") ? Ratio::Basis::kMeans : Ratio::Basis::kMedians;
  const bool disturbed =
      std::ranges::any_of(kDisturbanceFlags, [&](const char* flag) { return row.HasFlag(flag); });
  return AddEntry(SeriesOf(row), row, std::log(LatencyOf({row}, basis)), disturbed);
}

bool Histories::Add(const ResultRow& row, const ResultRow& pin, double logarithm) {
  std::vector<Cell> key = SeriesOf(row);
  for (const std::string& column : Pins::LastingColumns()) key.push_back(pin.At(column));
  return AddEntry(std::move(key), row, logarithm, /*disturbed=*/false);
}

bool Histories::AddEntry(std::vector<Cell> key, const ResultRow& row, double logarithm,
                         bool disturbed) {
  if (!std::isfinite(logarithm)) return false;
  series_[std::move(key)].push_back(
      {row.Text("measured_at"), row.Count("result_id"), logarithm, disturbed});
  return true;
}

std::vector<double> Histories::Arrange(std::vector<Entry>& entries) {
  std::ranges::sort(
      entries, {}, [](const Entry& entry) { return std::tie(entry.measured_at, entry.result_id); });
  entries.erase(entries.begin(), entries.end() - std::min(entries.size(), kLongestSeries));
  std::vector<double> logarithms(entries.size());
  std::ranges::transform(entries, logarithms.begin(), &Entry::logarithm);
  return logarithms;
}

int64_t Histories::CountShort() const {
  return std::ranges::count_if(
      series_, [](const auto& series) { return series.second.size() < 2 * kShortestLevel; });
}

int64_t Histories::CountEndingSlow(double limit) {
  int64_t count = 0;
  for (auto& [key, entries] : series_) {
    const std::vector<double> all = Arrange(entries);
    const std::vector<double> last(all.end() - std::min(all.size(), 2 * kShortestLevel), all.end());
    if (all.back() - Median(last) > std::log1p(limit)) ++count;
  }
  return count;
}

absl::StatusOr<std::vector<LastingChange>> Histories::Changes(double margin,
                                                              const ResultSource& source,
                                                              const ProvenanceSource& provenance) {
  std::vector<LastingChange> all;
  for (auto& [key, entries] : series_) {
    for (const Change& change : FindChanges(Arrange(entries), margin)) {
      ASSIGN_OR_RETURN(const ResultRow first, RowWithId(source, entries[change.first].result_id));
      ASSIGN_OR_RETURN(const ResultRow before,
                       RowWithId(source, entries[change.surely_before].result_id));
      ASSIGN_OR_RETURN(const ResultRow after,
                       RowWithId(source, entries[change.surely_after].result_id));
      ASSIGN_OR_RETURN(auto differences, OtherDifferences({{before, after}}, provenance));
      all.push_back({first, before, after, change, std::move(differences)});
    }
  }
  std::ranges::sort(all, {}, [](const LastingChange& lasting) {
    return std::pair(lasting.first.Text("measured_at"), lasting.first.Count("result_id"));
  });
  return all;
}

absl::StatusOr<std::vector<LastingSlowdown>> Histories::Slowdowns(double margin, double limit,
                                                                  const ResultSource& source) {
  std::vector<LastingSlowdown> all;
  for (auto& [key, entries] : series_) {
    const std::optional<Slowdown> slowdown = FindSlowdown(Arrange(entries), margin, limit);
    if (!slowdown || slowdown->ratio <= 1 + limit) continue;
    ASSIGN_OR_RETURN(const ResultRow newest, RowWithId(source, entries.back().result_id));
    ASSIGN_OR_RETURN(const ResultRow before,
                     RowWithId(source, entries[slowdown->before].result_id));
    all.push_back(
        {newest, before, *slowdown,
         std::ranges::all_of(std::span(entries).subspan(slowdown->first), &Entry::disturbed)});
  }
  std::ranges::sort(all, {}, [](const LastingSlowdown& lasting) {
    return std::pair(-lasting.slowdown.ratio, lasting.newest.Count("result_id"));
  });
  return all;
}

}  // namespace ridgeline
