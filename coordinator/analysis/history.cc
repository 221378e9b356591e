#include "coordinator/analysis/history.h"

#include <absl/strings/str_cat.h>

#include <algorithm>
#include <cmath>
#include <span>
#include <tuple>

#include "common/system/status.h"
#include "coordinator/analysis/differences.h"
#include "coordinator/analysis/ratios.h"
#include "measure/columns.h"

namespace ridgeline {
namespace {

absl::StatusOr<ResultRow> RowWithId(const ResultSource& source, int64_t id) {
  v1::ResultFilter filter;
  RequireOneOf(filter, col::kResultId, {absl::StrCat(id)});
  ASSIGN_OR_RETURN(const Rows rows, AllRows(source, QueryOf(filter)));
  if (rows.empty()) return absl::NotFoundError(absl::StrCat("there is no result ", id));
  return rows.front();
}

}  // namespace

const Columns& Histories::columns() {
  static const Columns columns =
      Union({col::kResultId, col::kSweepId, col::kSource, col::kEachClass, col::kMeasuredAt,
             col::kDeviceId, col::kDeviceName, col::kBackend, col::kFlags, col::kLatencyS,
             col::kLatencyMeanS, col::kTokensPerSec},
            ColumnNames(Of::kCase));
  return columns;
}

bool Histories::Add(const ResultRow& row) {
  const auto basis = row.HasFlag("mean-only") ? Ratio::Basis::kMeans : Ratio::Basis::kMedians;
  const bool disturbed =
      std::ranges::any_of(kDisturbanceFlags, [&](const char* flag) { return row.HasFlag(flag); });
  return AddEntry({}, row, std::log(LatencyOf({row}, basis)), disturbed);
}

bool Histories::Add(const ResultRow& row, const ResultRow& pin, double logarithm) {
  return AddEntry(pin.Select(Pins::LastingColumns()), row, logarithm, /*disturbed=*/false);
}

bool Histories::AddEntry(std::vector<Cell> basis, const ResultRow& row, double logarithm,
                         bool disturbed) {
  if (!std::isfinite(logarithm)) return false;
  basis.insert(basis.end(), {row.At(col::kSource), int64_t{row.HasFlag("mean-only")},
                             int64_t{row.Text(col::kMeasuredAt).empty()}});
  series_[{LastingCaseOf(row), LastingDeviceOf(row), std::move(basis)}].push_back(
      {row.Text(col::kMeasuredAt), row.Count(col::kResultId), logarithm, disturbed});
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
    return std::pair(lasting.first.Text(col::kMeasuredAt), lasting.first.Count(col::kResultId));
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
    return std::pair(-lasting.slowdown.ratio, lasting.newest.Count(col::kResultId));
  });
  return all;
}

}  // namespace ridgeline
