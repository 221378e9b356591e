#include "coordinator/report/report.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>

#include <cmath>
#include <functional>
#include <future>
#include <nlohmann/json.hpp>

#include "common/system/clock.h"
#include "common/system/status.h"
#include "common/system/version.h"
#include "common/text/text.h"
#include "coordinator/analysis/aggregates.h"
#include "coordinator/analysis/history.h"
#include "coordinator/analysis/result_check.h"
#include "coordinator/analysis/row_flags.h"
#include "coordinator/analysis/row_text.h"
#include "coordinator/analysis/scaling.h"
#include "coordinator/analysis/serving.h"
#include "coordinator/analysis/setbacks.h"
#include "coordinator/experiments/experiments.h"
#include "coordinator/present/charts.h"
#include "coordinator/present/explanation_text.h"
#include "coordinator/present/health_text.h"
#include "coordinator/present/report_text.h"
#include "measure/columns.h"

namespace ridgeline {
namespace {

using Json = nlohmann::json;
using ridgeline::JsonOf;

// What a browser still draws at ease.
constexpr int64_t kMostCases = 20'000;

// The page filters by these, and by device.
const Columns kSlice = {col::kModel, col::kPhase, col::kPrecision};

// With its device and slice.
Json JsonOf(const ResultRow& row, const Columns& columns) {
  Json object = {{"device", DeviceText(row)}};
  for (const Columns* names : {&kSlice, &columns}) {
    for (const std::string& column : *names) object[column] = JsonOf(row.At(column));
  }
  return object;
}

absl::StatusOr<Rows> Newest(const ResultSource& source, v1::QueryResultsRequest request) {
  request.set_latest(true);
  return AllRows(source, NewestFirst(std::move(request), kMostCases));
}

// Takes the newest first.
void DropWhatHasSucceeded(Rows& rows) {
  absl::flat_hash_map<std::pair<CaseKey, DeviceKey>, Rows> succeeded;
  Rows failed;
  for (const ResultRow& row : rows) {
    Rows& newer = succeeded[{SubmittedCaseOf(row), DeviceOf(row)}];
    if (row.ok()) {
      newer.push_back(row);
    } else if (std::ranges::none_of(
                   newer, [&](const ResultRow& good) { return AgreeWhereKnown(good, row); })) {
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
  RequireOneOf(*any.mutable_filter(), col::kStatus, endings);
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
    failed.push_back(row.With(col::kStatus, "failed")
                         .With(col::kError, Counted(row.Count(col::kFailedRequests), "request") +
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
                           [](const ResultRow& row) { return row.Count(col::kResultId); });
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
    Columns columns;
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
  Json point = JsonOf(
      row, {col::kSweepId, col::kSweepName, col::kMeasuredAt, col::kDriver, col::kEngineVersion,
            col::kEngine, col::kKernels, col::kThreads, col::kSettings});
  point["day"] = Printable(row.own() ? "" : row.Text(col::kMeasuredAt).substr(0, 10));
  return point;
}

// For each sweep and slice, the logarithms of its rates over those of the newest results, and the
// point that last had one of its cases. And the lasting changes among those results.
absl::Status AddHistory(const v1::ResultFilter& filter, const ResultSource& source,
                        const ProvenanceSource& provenance, const Rows& newest, Json& data) {
  struct Course {
    double newest_rate = 0;
    int64_t last_point = -1;
  };
  absl::flat_hash_map<std::pair<CaseKey, DeviceKey>, Course> courses;
  for (const ResultRow& row : newest) {
    if (!row.Text(col::kMeasuredAt).empty() && !row.Text(col::kDeviceName).empty())
      courses[{CaseOf(row), DeviceOf(row)}].newest_rate = *row.Number(col::kTokensPerSec);
  }
  if (courses.empty()) return absl::OkStatus();

  v1::QueryResultsRequest request = GoodResultsOf(
      filter, Union(Histories::columns(),
                    {col::kSweepName, col::kDriver, col::kEngineVersion, col::kDeviceKind}));
  request.add_sort()->set_column(col::kResultId.name);
  std::map<std::vector<Cell>, Json> points;
  Histories histories;
  RETURN_IF_ERROR(source(request, [&](const ResultRow& row) {
    const auto found = courses.find({CaseOf(row), DeviceOf(row)});
    if (found == courses.end() || row.Text(col::kMeasuredAt).empty()) return absl::OkStatus();
    histories.Add(row);
    std::vector<Cell> occasion = row.Select(
        Columns{col::kDeviceId, col::kDeviceName, col::kBackend, col::kSweepId, col::kDriver,
                col::kEngineVersion, col::kEngine, col::kKernels, col::kThreads, col::kSettings,
                col::kModel, col::kPhase, col::kPrecision});
    if (!row.own()) occasion.emplace_back(row.Text(col::kMeasuredAt).substr(0, 10));
    Json& point = points[occasion];
    if (point.is_null()) (point = JsonOfOccasion(row))["id"] = points.size();
    Course& course = found->second;
    point["follows"] = std::max(point.value<int64_t>("follows", -1),
                                std::exchange(course.last_point, point["id"].get<int64_t>()));
    point["cases"] = point.value("cases", 0) + 1;
    point["log_sum"] = point.value("log_sum", 0.0) +
                       std::log(*row.Number(col::kTokensPerSec) / course.newest_rate);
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
  HardwareIndex hardware;
  for (const auto& [text, row] : newest)
    hardware.Add(row->Text(col::kHardwareId), row->Text(col::kDeviceId),
                 row->Text(col::kDeviceName));
  Json devices = Json::array();
  for (const auto& [text, row] : newest) {
    Json& device = devices.emplace_back(
        JsonOf(*row, {col::kDeviceName, col::kAgent, col::kBackend, col::kDeviceKind, col::kDriver,
                      col::kEngineVersion, col::kLabels, col::kSource, col::kSweepName}));
    ASSIGN_OR_RETURN(const v1::GetResultResponse result, provenance(*row));
    device["memory"] = result.device().has_memory_bytes()
                           ? Json(HumanBytes(result.device().memory_bytes()))
                           : Json();
    const std::string card =
        hardware.KeyOf(row->Text(col::kHardwareId), row->Text(col::kDeviceName));
    device["card"] = card.empty() ? text : Printable(card);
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
    entry.update({{"heading", HeadingOf(explanation)}, {"findings", Findings(explanation)}});
    for (const ProfiledCase& profile : explanation.profiles) {
      for (const v1::OperatorProfile& op : profile.operators) {
        Json& timed = data["operators"].emplace_back(JsonOf(profile.row, {col::kResultId}));
        timed.update({{"setup", SetupText(profile.row)},
                      {"work", WorkText(profile.row)},
                      {"operator", Printable(op.name())},
                      {"seconds", op.seconds()},
                      {col::kBound, Printable(op.bound())}});
      }
    }
  }
  ASSIGN_OR_RETURN(const std::vector<ServingExplanation> servers, ExplainServing(rows, provenance));
  for (const ServingExplanation& server : servers)
    data["explanations"]
        .emplace_back(JsonOf(server.rows.front(), {}))
        .update({{"heading", HeadingOf(server)}, {"findings", Findings(server)}});
  for (const Rows& device : RowsWithoutOwnCeilings(rows)) {
    data["explanations"].push_back({{"device", DeviceText(device.front())},
                                    {"heading", DeviceText(device.front())},
                                    {"findings", FindingsOfBorrowers(device)}});
  }
  for (const ScalingStudy& study : studies) {
    Json& entry = data["explanations"].emplace_back(JsonOf(study.series.front().rows.front(), {}));
    entry.update({{"heading", HeadingOf(study)}, {"findings", Findings(study)}});
    if (study.series.size() > 1) entry.erase(col::kModel);
  }
  return absl::OkStatus();
}

// The page's filters pass an experiment by its device alone.
Json JsonOf(const Experiment& experiment) {
  Json outcomes = Json::array();
  for (const Outcome& outcome : experiment.outcomes) {
    outcomes.push_back(JsonOf(outcome.row, {col::kResultId, col::kLatencyS, col::kLatencyLowS,
                                            col::kLatencyHighS, col::kFlags}));
    outcomes.back().update({{"series", outcome.series},
                            {"work", WorkText(outcome.row)},
                            {"x", JsonOf(CellOf(outcome.x))},
                            {"value", outcome.value},
                            {"note", outcome.note}});
  }
  return {{"device", DeviceText(experiment.example)},
          {"kind", experiment.kind},
          {"subject", experiment.subject},
          {col::kSweepId, experiment.example.Count(col::kSweepId)},
          {"x_unit", experiment.x_unit},
          {"value_unit", experiment.value_unit},
          {"findings", experiment.findings},
          {"outcomes", outcomes}};
}

// What must be equal for two devices' cases of one size to be alike, in words: the model as it is
// run, all of it, and that without the rate of requests.
Json WorkloadJson(const ResultRow& row, bool needs_digest) {
  const auto said = [&](const char* before, const Cell& cell, const char* after = "") {
    return cell.index() == 0 ? "" : before + ExactText(cell) + after;
  };
  const std::string_view own = OwnKvType(row.Text(col::kPrecision));
  const bool is_usual = row.Text(col::kKvType) == (own.empty() ? Name(KvType::kFp16) : own);
  const std::string digest = needs_digest ? row.Text(col::kModelDigest).substr(0, 6) : "";
  const Columns model = {row.Text(col::kModel),
                         row.Text(col::kWeights) == kRandom ? "random weights" : "", digest};
  const Columns setup = {
      row.Text(col::kPrecision),
      row.Text(col::kQuantization).starts_with("blocks=") ? "" : row.Text(col::kQuantization),
      said("", is_usual ? Cell() : row.At(col::kKvType), " KV"),
      said("", row.At(col::kSparsity), " sparse"),
      said("", row.At(col::kDraftTokens)) + said(" drafted by ", row.At(col::kDraft)),
      said("", row.At(col::kPowerLimitW), " W")};
  const Columns phase = {row.Text(col::kPhase)};
  const Columns counts = {said("", row.At(col::kNewTokens), " new"),
                          said("after ", row.At(col::kCachedTokens))};
  const auto join = [](const std::vector<Columns>& parts) {
    Columns words;
    for (const Columns& part : parts) std::ranges::remove_copy(part, std::back_inserter(words), "");
    return Printable(absl::StrJoin(words, ", "));
  };
  return {{"subject", join({model, setup})},
          {"at_any_depth", join({model, phase, setup})},
          {"requests", join({model, phase, setup, counts})},
          {"text", join({model,
                         phase,
                         setup,
                         counts,
                         {said("", row.At(col::kRequestRate), " requests a second")}})}};
}

// As the text of a JSON list, since so many objects would take ten times the memory.
std::string CasesText(const Rows& good, const Prices& prices, Json& workloads) {
  const Columns of_a_case =
      Union(CaseColumns(),
            {col::kFlags, col::kLatencyS, col::kLatencyLowS, col::kLatencyHighS, col::kTokensPerSec,
             col::kIntensity, col::kGflopsPerSec, col::kPeakGflopsPerSec, col::kPeakGbytesPerSec,
             col::kRoofFraction, col::kBound, col::kCostBasis, col::kCeilingBasis});
  std::map<std::vector<Cell>, std::set<Cell>> digests;
  for (const ResultRow& row : good) {
    if (!row.Text(col::kModelDigest).empty())
      digests[row.Select({col::kModel, col::kWeights})].insert(row.At(col::kModelDigest));
  }
  const Columns but_size = Without(CaseColumns(), {col::kSequenceLength, col::kBatchSize});
  absl::flat_hash_map<std::vector<Cell>, size_t> known;
  std::string text;
  for (const ResultRow& row : good) {
    const auto [workload, is_new] = known.emplace(row.Select(but_size), known.size());
    if (is_new)
      workloads.push_back(
          WorkloadJson(row, digests[row.Select({col::kModel, col::kWeights})].size() > 1));
    const auto [low, high] = IntervalOf(row, col::kTokensPerSec);
    Json entry = JsonOf(row, of_a_case);
    entry.update({{"tokens", TokensInPass(row)},
                  {"work", WorkText(row)},
                  {"depth", ContextOf(row)},
                  {"workload_id", workload->second},
                  {"tokens_per_sec_low", JsonOf(low)},
                  {"tokens_per_sec_high", JsonOf(high)},
                  {"caveats", Printable(absl::StrJoin(CaveatsOf(row), ", "))}});
    if (row.phase().needs_server)
      entry.update(JsonOf(row, {col::kTtftS, col::kTpotS, col::kFailedRequests}));
    if (!prices.empty() && row.phase().makes_tokens) {
      const auto [cost, note] = CostingOf(row, prices);
      entry.update({{kCostColumn, JsonOf(cost)}, {"price_note", JsonOf(note)}});
    }
    absl::StrAppend(&text, text.empty() ? "" : ",", entry.dump());
  }
  return text;
}

}  // namespace

absl::StatusOr<std::string> ReportData(const v1::ResultFilter& filter, const ResultSource& source,
                                       const ProvenanceSource& provenance, absl::Time now,
                                       const v1::ListAgentsResponse& fleet, const Prices& prices) {
  ASSIGN_OR_RETURN(Rows good, Newest(source, GoodResultsOf(filter)));
  const bool cut_short = std::ssize(good) == kMostCases;
  Rows all = good;
  ASSIGN_OR_RETURN(Rows failed, Failures(source, filter));
  KeepWhatStands(good, failed);
  // These have no tokens, and show only in their experiment.
  std::erase_if(good, [](const ResultRow& row) { return !row.has_model(); });
  const std::vector<ScalingStudy> studies = StudyScaling(good);

  // These need no more of the database, and are worked out meanwhile.
  std::string cases;
  std::future<Json> summary = std::async(std::launch::async, [&] {
    Ranker ranker;
    Json part = {
        {"headlines", Headlines(good, ranker.RankingOf(good), studies, std::ssize(failed))},
        {"rankings", Rankings(good, ranker)},
        {"workloads", Json::array()}};
    cases = CasesText(good, prices, part["workloads"]);
    return part;
  });

  ASSIGN_OR_RETURN(const std::vector<Experiment> experiments,
                   FetchExperiments(all, filter, source, provenance));
  Json data = {{"made", absl::StrCat("Ridgeline ", Version(), ", ", FormatUtc(now).substr(0, 10))},
               {"method", MethodText(good)}};
  for (const char* list :
       {"failures", "explanations", "operators", "experiments", "history", "changes"})
    data[list] = Json::array();
  for (const Experiment& one : experiments) data["experiments"].push_back(JsonOf(one));
  if (cut_short)
    data["made"] = absl::StrCat(data["made"].get<std::string>(), ". Only the newest ", kMostCases,
                                " cases are shown; `coordinator report` takes filters");
  data["charts"] = ReportCharts();
  for (const ResultRow& row : failed) {
    data["failures"].emplace_back(
        JsonOf(row, {col::kSweepName, col::kStatus, col::kError}))["work"] = WorkText(row);
  }
  all.insert(all.end(), failed.begin(), failed.end());
  ASSIGN_OR_RETURN(data["devices"], Devices(all, provenance));
  RETURN_IF_ERROR(AddHistory(filter, source, provenance, good, data));
  RETURN_IF_ERROR(AddExplanations(good, studies, provenance, data));
  data.update(summary.get());
  data["health"] = WarningsAbout(good, fleet);
  return absl::StrCat("{\"cases\":[", cases, "],", std::string_view(data.dump()).substr(1));
}

}  // namespace ridgeline
