#include "coordinator/report/report_data.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>

#include <cmath>
#include <functional>
#include <nlohmann/json.hpp>

#include "common/system/clock.h"
#include "common/system/status.h"
#include "common/system/version.h"
#include "common/text/text.h"
#include "coordinator/analysis/aggregates.h"
#include "coordinator/analysis/explanation_text.h"
#include "coordinator/analysis/history.h"
#include "coordinator/analysis/result_check.h"
#include "coordinator/analysis/row_flags.h"
#include "coordinator/analysis/row_text.h"
#include "coordinator/analysis/scaling.h"
#include "coordinator/analysis/serving.h"
#include "coordinator/analysis/setbacks.h"
#include "coordinator/experiments/experiments.h"
#include "coordinator/report/report_text.h"
#include "storage/columns.h"

namespace ridgeline {
namespace {

using Json = nlohmann::json;
using Names = std::vector<std::string>;
using Rows = std::vector<ResultRow>;

// What a browser still draws at ease.
constexpr int64_t kMostCases = 20'000;

// The page filters by these, and by device.
const Names kSlice = {"model", "phase", "precision"};

Json JsonOf(const Cell& cell) {
  if (const auto* text = std::get_if<std::string>(&cell)) return Printable(*text);
  if (const auto* real = std::get_if<double>(&cell)) return *real;
  return cell.index() == 0 ? Json() : Json(std::get<int64_t>(cell));
}

// With its device and slice.
Json JsonOf(const ResultRow& row, const Names& columns) {
  Json object = {{"device", DeviceText(row)}};
  for (const Names* names : {&kSlice, &columns}) {
    for (const std::string& column : *names) object[column] = JsonOf(row.At(column));
  }
  return object;
}

absl::StatusOr<Rows> Newest(const ResultSource& source, v1::QueryResultsRequest request) {
  request.set_latest(true);
  return AllRows(source, NewestFirst(std::move(request), kMostCases));
}

// Takes the newest first. A case that failed before it had its model has no digest to be matched
// by.
void DropWhatHasSucceeded(Rows& rows) {
  Names key = storage::ColumnNames(storage::Column::Of::kCase);
  std::ranges::replace(key, "model_digest", "device_id");
  key.emplace_back("device_name");
  for (const char* found_later : {"workload", "quantization"}) std::erase(key, found_later);
  std::set<std::vector<Cell>> succeeded;
  Rows failed;
  for (const ResultRow& row : rows) {
    if (row.ok()) {
      succeeded.insert(row.Select(key));
    } else if (!succeeded.contains(row.Select(key))) {
      failed.push_back(row);
    }
  }
  rows = std::move(failed);
}

// A case that has succeeded since is left out.
absl::StatusOr<Rows> Failures(const ResultSource& source, const v1::ResultFilter& filter) {
  v1::QueryResultsRequest any = QueryOf(filter);
  std::vector<std::string> endings(kResultStatuses.begin(), kResultStatuses.end());
  std::erase(endings, "ok");
  RequireOneOf(*any.mutable_filter(), "status", endings);
  any.set_limit(1);
  ASSIGN_OR_RETURN(Rows rows, AllRows(source, any));
  if (rows.empty()) return rows;
  ASSIGN_OR_RETURN(rows, Newest(source, QueryOf(filter)));
  DropWhatHasSucceeded(rows);
  return rows;
}

// Takes out the rows that do not stand. One with too many failed requests is itself a failure.
void KeepWhatStands(Rows& good, Rows& failed) {
  const Setbacks setbacks(failed);
  std::erase_if(
      good, [&](const ResultRow& row) { return setbacks.Marked(row).HasFlag(kFailedSinceFlag); });
  for (const ResultRow& row : good) {
    if (Stands(row)) continue;
    failed.push_back(row.With("status", "failed")
                         .With("error", Counted(row.Count("failed_requests"), "request") +
                                            " failed, and `query --raw-samples` says why"));
  }
  std::erase_if(good, std::not_fn(Stands));
}

// Ranks each set of rows once. A filter on a column with one value leaves the set as it was.
class Ranker {
 public:
  const Table& RankingOf(const Rows& rows) {
    std::vector<int64_t> ids(rows.size());
    std::ranges::transform(rows, ids.begin(),
                           [](const ResultRow& row) { return row.Count("result_id"); });
    const auto [entry, is_new] = rankings_.try_emplace(std::move(ids));
    if (!is_new) return entry->second;
    Observations observations;
    for (const ResultRow& row : rows) observations.Add(row);
    return entry->second = Rank(observations, Contender::kDevice);
  }

 private:
  std::map<std::vector<int64_t>, Table> rankings_;
};

// One for every choice of the page's filters, in which a column is absent if it is not filtered by.
Json Rankings(const Rows& rows, Ranker& ranker) {
  Json rankings = Json::array();
  for (unsigned chosen = 0; chosen < 1U << kSlice.size(); ++chosen) {
    Names columns;
    for (size_t i = 0; i < kSlice.size(); ++i) {
      if ((chosen >> i & 1) != 0) columns.push_back(kSlice[i]);
    }
    for (const Rows& slice : GroupRows(rows, columns)) {
      Json& ranking = rankings.emplace_back(Json{{"slice", Json::object()}});
      for (const std::string& column : columns)
        ranking["slice"][column] = JsonOf(slice.front().At(column));
      const Table& table = ranker.RankingOf(slice);
      for (const std::vector<Cell>& cells : table.rows) {
        Json& row = ranking["rows"].emplace_back();
        for (size_t i = 0; i < cells.size(); ++i) row[table.columns[i]] = JsonOf(cells[i]);
      }
    }
  }
  return rankings;
}

// A file that another tool appends to each night is one sweep, and its days tell its runs apart.
Json JsonOfOccasion(const ResultRow& row) {
  Json point = JsonOf(row, {"sweep_id", "sweep_name", "measured_at", "driver", "engine_version",
                            "engine", "kernels", "threads"});
  point["day"] = Printable(row.own() ? "" : row.Text("measured_at").substr(0, 10));
  return point;
}

// For each sweep and slice, the logarithms of its rates over those of the newest results, and the
// point that last had one of its cases. And the lasting changes among those results.
absl::Status AddHistory(const v1::ResultFilter& filter, const ResultSource& source,
                        const ProvenanceSource& provenance, const Rows& newest, Json& data) {
  const Names key = Union(storage::ColumnNames(storage::Column::Of::kCase),
                          {"device_id", "device_name", "backend"});
  struct Course {
    double newest_rate = 0;
    int64_t last_point = -1;
  };
  absl::flat_hash_map<std::vector<Cell>, Course> courses;
  for (const ResultRow& row : newest) {
    if (!row.Text("measured_at").empty() && !row.Text("device_name").empty())
      courses[row.Select(key)].newest_rate = *row.Number("tokens_per_sec");
  }
  if (courses.empty()) return absl::OkStatus();

  v1::QueryResultsRequest request = GoodResultsOf(
      filter,
      Union(Histories::columns(), {"sweep_name", "driver", "engine_version", "device_kind"}));
  request.add_sort()->set_column("result_id");
  std::map<std::vector<Cell>, Json> points;
  Histories histories;
  RETURN_IF_ERROR(source(request, [&](const ResultRow& row) {
    const auto found = courses.find(row.Select(key));
    if (found == courses.end() || row.Text("measured_at").empty()) return absl::OkStatus();
    histories.Add(row);
    std::vector<Cell> occasion = row.Select(
        std::array{"device_id", "device_name", "backend", "sweep_id", "driver", "engine_version",
                   "engine", "kernels", "threads", "model", "phase", "precision"});
    if (!row.own()) occasion.emplace_back(row.Text("measured_at").substr(0, 10));
    Json& point = points[occasion];
    if (point.is_null()) (point = JsonOfOccasion(row))["id"] = points.size();
    Course& course = found->second;
    point["follows"] = std::max(point.value<int64_t>("follows", -1),
                                std::exchange(course.last_point, point["id"].get<int64_t>()));
    point["cases"] = point.value("cases", 0) + 1;
    point["log_sum"] =
        point.value("log_sum", 0.0) + std::log(*row.Number("tokens_per_sec") / course.newest_rate);
    return absl::OkStatus();
  }));
  for (auto& [name, point] : points) data["history"].push_back(std::move(point));

  ASSIGN_OR_RETURN(const auto changes, histories.Changes(kHistoryMargin, source, provenance));
  for (const LastingChange& lasting : changes) {
    data["changes"]
        .emplace_back(JsonOfOccasion(lasting.first))
        .update({{"work", absl::StrCat(WorkText(lasting.first), ", ", SetupText(lasting.first))},
                 {"ratio", lasting.change.ratio},
                 {"changed", lasting.also_changed}});
  }
  return absl::OkStatus();
}

absl::StatusOr<Json> Devices(const Rows& rows, const ProvenanceSource& provenance) {
  std::map<std::string, const ResultRow*> newest;
  for (const ResultRow& row : rows) newest.emplace(DeviceText(row), &row);
  Json devices = Json::array();
  for (const auto& [text, row] : newest) {
    Json& device = devices.emplace_back(
        JsonOf(*row, {"device_name", "agent", "backend", "device_kind", "driver", "engine_version",
                      "labels", "source", "sweep_name"}));
    ASSIGN_OR_RETURN(const v1::GetResultResponse result, provenance(*row));
    device["memory"] = result.device().has_memory_bytes()
                           ? Json(HumanBytes(result.device().memory_bytes()))
                           : Json();
    device["facts"] = Json::object();
    for (const auto* facts : {&result.device().facts(), &result.host().facts()}) {
      for (const auto& [name, value] : *facts) device["facts"][Printable(name)] = Printable(value);
    }
  }
  return devices;
}

absl::Status AddExplanations(const Rows& rows, const std::vector<ScalingStudy>& studies,
                             const ProvenanceSource& provenance, Json& data) {
  ASSIGN_OR_RETURN(const std::vector<Explanation> explanations, ExplainRows(rows, provenance));
  for (const Explanation& explanation : explanations) {
    Json& entry = data["explanations"].emplace_back(JsonOf(explanation.smallest().row, {}));
    entry.update({{"heading", explanation.Heading()}, {"findings", Findings(explanation)}});
    for (const ProfiledCase& profile : explanation.profiles) {
      for (const v1::OperatorProfile& op : profile.operators) {
        Json& timed = data["operators"].emplace_back(JsonOf(profile.row, {"result_id"}));
        timed.update({{"setup", SetupText(profile.row)},
                      {"work", WorkText(profile.row)},
                      {"operator", Printable(op.name())},
                      {"seconds", op.seconds()},
                      {"bound", Printable(op.bound())}});
      }
    }
  }
  ASSIGN_OR_RETURN(const std::vector<ServingExplanation> servers, ExplainServing(rows, provenance));
  for (const ServingExplanation& server : servers)
    data["explanations"]
        .emplace_back(JsonOf(server.rows.front(), {}))
        .update({{"heading", server.Heading()}, {"findings", server.findings}});
  for (const ScalingStudy& study : studies) {
    Json& entry = data["explanations"].emplace_back(JsonOf(study.series.front().rows.front(), {}));
    entry.update({{"heading", study.Heading()}, {"findings", study.findings}});
    if (study.series.size() > 1) entry.erase("model");
  }
  return absl::OkStatus();
}

// The page's filters pass an experiment by its device alone.
Json JsonOf(const Experiment& experiment) {
  Json outcomes = Json::array();
  for (const Outcome& outcome : experiment.outcomes) {
    outcomes.push_back(JsonOf(
        outcome.row, {"result_id", "latency_s", "latency_low_s", "latency_high_s", "flags"}));
    outcomes.back().update({{"series", outcome.series},
                            {"work", WorkText(outcome.row)},
                            {"x", JsonOf(CellOf(outcome.x))},
                            {"value", outcome.value},
                            {"note", outcome.note}});
  }
  return {{"device", DeviceText(experiment.example)},
          {"kind", experiment.kind},
          {"subject", experiment.subject},
          {"sweep_id", experiment.example.Count("sweep_id")},
          {"x_unit", experiment.x_unit},
          {"value_unit", experiment.value_unit},
          {"findings", experiment.findings},
          {"outcomes", outcomes}};
}

}  // namespace

absl::StatusOr<std::string> ReportData(const v1::ResultFilter& filter, const ResultSource& source,
                                       const ProvenanceSource& provenance, absl::Time now,
                                       const Prices& prices) {
  ASSIGN_OR_RETURN(Rows good, Newest(source, GoodResultsOf(filter)));
  const bool cut_short = std::ssize(good) == kMostCases;
  ASSIGN_OR_RETURN(const std::vector<Experiment> experiments,
                   FetchExperiments(good, filter, source, provenance));
  Rows all = good;
  ASSIGN_OR_RETURN(Rows failed, Failures(source, filter));
  KeepWhatStands(good, failed);
  // These have no tokens, and show only in their experiment.
  std::erase_if(good, [](const ResultRow& row) { return IsMatmul(row); });
  const std::vector<ScalingStudy> studies = StudyScaling(good);
  Ranker ranker;

  Json data = {{"made", absl::StrCat("Ridgeline ", Version(), ", ", FormatUtc(now).substr(0, 10))},
               {"headlines", Headlines(good, ranker.RankingOf(good), studies, std::ssize(failed))},
               {"method", MethodText(good)}};
  data["rankings"] = Rankings(good, ranker);
  for (const char* list :
       {"cases", "failures", "explanations", "operators", "experiments", "history", "changes"})
    data[list] = Json::array();
  for (const Experiment& experiment : experiments)
    data["experiments"].push_back(JsonOf(experiment));
  if (cut_short)
    data["made"] = absl::StrCat(data["made"].get<std::string>(), ". Only the newest ", kMostCases,
                                " cases are shown; `coordinator report` takes filters");
  const Names of_a_case =
      Union(CaseColumns(), {"flags", "latency_s", "latency_low_s", "latency_high_s",
                            "tokens_per_sec", "intensity", "gflops_per_sec", "peak_gflops_per_sec",
                            "peak_gbytes_per_sec", "roof_fraction", "bound"});
  for (const ResultRow& row : good) {
    Json& entry = data["cases"].emplace_back(JsonOf(row, of_a_case));
    entry["tokens"] = TokensInPass(row);
    entry["caveats"] = Printable(absl::StrJoin(CaveatsOf(row), ", "));
    if (IsServing(row)) entry.update(JsonOf(row, {"ttft_s", "tpot_s", "failed_requests"}));
    if (prices.empty()) continue;
    const auto [cost, note] = CostingOf(row, prices);
    entry.update({{kCostColumn, JsonOf(cost)}, {"price_note", JsonOf(note)}});
  }
  for (const ResultRow& row : failed) {
    data["failures"].emplace_back(JsonOf(row, {"sweep_name", "status", "error"}))["work"] =
        WorkText(row);
  }
  all.insert(all.end(), failed.begin(), failed.end());
  ASSIGN_OR_RETURN(data["devices"], Devices(all, provenance));
  RETURN_IF_ERROR(AddHistory(filter, source, provenance, good, data));
  RETURN_IF_ERROR(AddExplanations(good, studies, provenance, data));
  return data.dump();
}

}  // namespace ridgeline
