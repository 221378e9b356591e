#include "coordinator/analysis/sweep_time.h"

#include "common/rpc/conversions.h"
#include "common/rpc/engine_offers.h"
#include "common/system/status.h"
#include "coordinator/analysis/predictor.h"
#include "coordinator/analysis/row_text.h"
#include "measure/stopping_rule.h"

namespace ridgeline {
namespace {

// These keep a dry run quick. Of more cases of one set-up, evenly spaced ones stand for the rest.
constexpr int64_t kNewestResults = 2000;
constexpr size_t kMostEvidence = 60;
constexpr size_t kMostPredicted = 50;

using Cases = std::vector<const v1::Case*>;

bool IsPredictable(const v1::Case& c) {
  const v1::Setup& setup = c.setup();
  return HasModel(setup) && !setup.precision().empty() && setup.draft().empty() &&
         setup.sparsity().empty() && setup.settings().empty() &&
         TraitsOfPhase(c.work().phase()).takes_turns;
}

// Those of one set-up.
double SecondsOf(const Cases& cases, const KnownModel& known, const DeviceRecord& record,
                 const Sampling& sampling) {
  const v1::Setup& setup = cases.front()->setup();
  const CostModel model = known.In(setup.precision(), setup.kv_type());
  const size_t count = std::min(cases.size(), kMostPredicted);
  double seconds = 0;
  for (size_t i = 0; i < count; ++i) {
    const Work work = FromProto(cases[i * cases.size() / count]->work());
    const ModelCase target{model, work};
    seconds += ExpectedSeconds(
        sampling,
        PredictFromCases(target, record.ceilings, record.cases).latency_s * StepsPerRun(work));
  }
  return seconds * cases.size() / count;
}

// `rows` are one device's, from the newest.
Rows EvidenceFor(const v1::Setup& setup, Rows rows) {
  const int64_t most = std::ranges::max(rows, {}, [](const ResultRow& row) {
                         return row.Count(col::kThreads);
                       }).Count(col::kThreads);
  const int64_t threads = most > 0 && setup.threads() > 0 ? setup.threads() : most;
  std::erase_if(rows, [&](const ResultRow& row) {
    return row.Count(col::kThreads) != threads ||
           !CanPredictFrom(row, EngineOf(setup), setup.precision(), setup.kernels());
  });
  if (rows.size() > kMostEvidence) rows.erase(rows.begin() + kMostEvidence, rows.end());
  return rows;
}

}  // namespace

absl::StatusOr<std::vector<SweepTime>> PredictSweepTimes(
    const v1::Plan& plan, const std::function<bool(const v1::GetResultResponse&)>& is_selected,
    const ResultSource& source, const ProvenanceSource& provenance) {
  v1::ResultFilter own;
  RequireOneOf(own, col::kSource, {"ridgeline"});
  ASSIGN_OR_RETURN(const Rows rows,
                   AllRows(source, NewestFirst(GoodResultsOf(own), kNewestResults)));
  Cases predictable;
  for (const v1::Case& c : plan.cases()) {
    if (IsPredictable(c)) predictable.push_back(&c);
  }
  std::vector<std::pair<Cases, KnownModel>> setups;
  for (const Cases& cases : GroupBy(predictable, [](const v1::Case* c) {
         return std::vector<Cell>{c->setup().SerializeAsString()};
       })) {
    const v1::Model& model = cases.front()->setup().model();
    const absl::StatusOr<KnownModel> known = model.has_shape()
                                                 ? KnownModel{.shape = FromProto(model.shape())}
                                                 : StoredModel(model.name(), source, provenance);
    if (known.ok() && known->shape) setups.emplace_back(cases, *known);
  }

  std::vector<SweepTime> times;
  for (const Rows& device : GroupRows(rows, {col::kDeviceId})) {
    ASSIGN_OR_RETURN(const v1::GetResultResponse newest, provenance(device.front()));
    if (!is_selected(newest)) continue;
    SweepTime time{.device = DeviceText(device.front())};
    for (const auto& [cases, known] : setups) {
      const Rows evidence = EvidenceFor(cases.front()->setup(), device);
      if (evidence.empty()) continue;
      ASSIGN_OR_RETURN(const DeviceRecord record, RecordOf(evidence, provenance));
      time.cases += std::ssize(cases);
      time.seconds += SecondsOf(cases, known, record, SamplingOf(plan.method()));
    }
    if (time.cases > 0) times.push_back(std::move(time));
  }
  return times;
}

}  // namespace ridgeline
