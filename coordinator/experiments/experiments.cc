#include "coordinator/experiments/experiments.h"

#include <absl/strings/str_cat.h>

#include <set>

#include "common/system/status.h"
#include "coordinator/analysis/row_text.h"
#include "coordinator/experiments/finders.h"

namespace ridgeline {

std::string Experiment::Heading() const {
  return absl::StrCat("Experiment: ", kind, ". ", subject, " on ", DeviceText(example), ", sweep ",
                      example.Text(col::kSweepId));
}

absl::StatusOr<std::vector<Experiment>> FindExperiments(const Rows& rows,
                                                        const ProvenanceSource& provenance) {
  using namespace experiments;
  Rows own = rows;
  std::erase_if(
      own, [](const ResultRow& row) { return !row.own() || !(row.Number(col::kLatencyS) > 0); });
  std::ranges::stable_sort(own, std::greater(),
                           [](const ResultRow& row) { return row.Count(col::kSweepId); });
  Found all;
  std::set<std::tuple<std::string_view, std::string, std::vector<Cell>>> seen;
  for (const Rows& group : GroupRows(own, {col::kSweepId, col::kDeviceId, col::kWorkload})) {
    Evidence details(provenance);
    details.Expect(group);
    const auto finders =
        !group.front().has_model()
            ? std::vector{LatencyHiding, HardwareCounters}
            : std::vector{Fusion,      Precisions, Cores,    Batching,    Pruning,
                          Speculation, Sparsities, Training, PowerLimits, HardwareCounters};
    for (const auto find : finders) {
      for (Experiment& found : find(group, details)) {
        static const Columns kIdentity = {col::kDeviceId, col::kModelDigest};
        if (seen.emplace(found.kind, found.subject, found.example.Select(kIdentity)).second)
          all.push_back(std::move(found));
      }
    }
    RETURN_IF_ERROR(details.status());
  }
  std::ranges::stable_sort(all, {},
                           [](const Experiment& one) { return one.example.Count(col::kSweepId); });
  return all;
}

namespace {

// The rows of `request`. It fetches them only if `known` lacks any.
absl::StatusOr<Rows> RowsReusing(const Rows& known, const ResultSource& source,
                                 const v1::QueryResultsRequest& request) {
  absl::flat_hash_map<int64_t, const ResultRow*> by_id;
  for (const ResultRow& row : known) by_id[row.Count(col::kResultId)] = &row;
  v1::QueryResultsRequest ids = request;
  ids.add_columns(col::kResultId.name);
  ASSIGN_OR_RETURN(Rows rows, AllRows(source, ids));
  for (ResultRow& row : rows) {
    const auto found = by_id.find(row.Count(col::kResultId));
    if (found == by_id.end()) return AllRows(source, request);
    row = *found->second;
  }
  return rows;
}

}  // namespace

absl::StatusOr<std::vector<Experiment>> FetchExperiments(const Rows& newest,
                                                         const v1::ResultFilter& filter,
                                                         const ResultSource& source,
                                                         const ProvenanceSource& provenance) {
  constexpr size_t kMostSweeps = 50;
  std::set<int64_t> sweeps;
  for (const ResultRow& row : newest) {
    if (row.own()) sweeps.insert(row.Count(col::kSweepId));
    if (sweeps.size() > kMostSweeps) sweeps.erase(sweeps.begin());
  }
  if (sweeps.empty()) return std::vector<Experiment>();
  v1::QueryResultsRequest request = GoodResultsOf(filter);
  std::vector<std::string> ids;
  ids.reserve(sweeps.size());
  for (const int64_t id : sweeps) ids.push_back(absl::StrCat(id));
  RequireOneOf(*request.mutable_filter(), col::kSweepId, ids);
  ASSIGN_OR_RETURN(Rows rows, RowsReusing(newest, source, request));
  std::erase_if(rows, [](const ResultRow& row) { return !row.phase().takes_turns; });
  return Capture([&] { return FindExperiments(rows, provenance); });
}

}  // namespace ridgeline
