#include "coordinator/scheduling/jobs.h"

#include <set>

#include "common/rpc/conversions.h"
#include "common/rpc/engine_offers.h"
#include "common/system/clock.h"
#include "coordinator/analysis/result_cells.h"
#include "coordinator/health/judging.h"
#include "measure/roofline.h"
#include "measure/stopping_rule.h"
#include "model/families/family.h"
#include "storage/result_query.h"
#include "storage/sweeps.h"

namespace ridgeline {
namespace {

// A guess for a middling device. It only sizes a setup's first lease and weighs the progress bar.
double GuessSeconds(const v1::Setup& setup, const v1::Work& work, const v1::Method& method) {
  if (!HasModel(setup)) return ExpectedSeconds(SamplingOf(method), 0.1);
  const Work c = FromProto(work);
  const Architecture shape =
      setup.model().has_shape() ? FromProto(setup.model().shape()) : NamedModels().front().shape;
  const bool on_cpu = setup.threads() > 0;
  const Roofs roofs = on_cpu ? Roofs{1e11 * setup.threads(), 3e10, 5e-6} : Roofs{2e12, 1e11, 5e-6};
  const double step_seconds =
      FloorsOf(CostModel(shape, setup.precision().empty() ? Precision::kQ4KM
                                                          : ParsePrecision(setup.precision()))
                   .At(c),
               roofs)
          .sum();
  const double slowdown = ParseKernels(setup.kernels()) == Kernels::kPlain ? 2 : 1;
  return ExpectedSeconds(SamplingOf(method), slowdown * step_seconds * StepsPerRun(c));
}

std::vector<MeasuredCard> CardsIn(storage::Database& db) {
  const ResultSource source = [&](const v1::QueryResultsRequest& request, const RowVisitor& visit) {
    const ColumnIndex columns(storage::ColumnsOf(request));
    return storage::QueryResults(db, request, [&](const storage::Row& row) {
      std::vector<Cell> cells(row.size());
      for (int i = 0; i < row.size(); ++i) cells[i] = row.Value(i);
      return visit({columns, std::move(cells)}).ok();
    });
  };
  const auto provenance = [&](const ResultRow& row) {
    v1::GetResultRequest request;
    request.set_result_id(row.Count(col::kResultId));
    return storage::GetResult(db, request);
  };
  return FindMeasuredCards(source, {provenance}).value_or(std::vector<MeasuredCard>());
}

// Fills in what a plan leaves to the device and its engine.
void SettleFor(const v1::Device& device, v1::Case& next) {
  v1::Setup& setup = *next.mutable_setup();
  const v1::Engine* const offer = OfferOf(device, setup.engine());
  if (setup.names_no_precision() && offer != nullptr && offer->holds_models())
    setup.clear_precision();
  setup.clear_names_no_precision();
  if (offer != nullptr)
    setup.set_settings(SettingsText(SettingsFor(*offer, SettingsIn(setup.settings()))));
  if (device.kind() != "cpu") return setup.clear_threads();
  next.mutable_work()->clear_warps();
  if (setup.threads() == kPhysicalCores && (offer == nullptr || !offer->fixes_threads()))
    setup.set_threads(PhysicalCoresOf(device));
  if (setup.threads() <= 0) setup.set_threads(device.usable_cores());
}

void StoreRow(storage::Database& db, storage::Job job, const v1::Result& result,
              const storage::PlacedDevice& where, absl::Time now) {
  if (job.setup.precision().empty()) job.setup.set_precision(result.precision());
  const storage::ResultCells cells = CellsOf(
      job, result, where, now,
      BorrowsRoof(job, result, where.device.backend()) ? CardsIn(db) : std::vector<MeasuredCard>());
  if (result.operators().empty() || !HasModel(job.setup)) {
    storage::InsertResult(db, job, cells, result, where);
  } else {
    storage::InsertResult(db, job, cells, WithOperatorCosts(job, result), where);
  }
}

void StoreResult(storage::Database& db, const storage::Job& job, const v1::Result& result,
                 const storage::PlacedDevice& where, absl::Time now) {
  if (job.setup.workload() == kHealthWorkload) {
    storage::InsertReading(db, job, result, where, health::LikenessOf(where, result.health()),
                           FormatUtc(now));
  } else {
    StoreRow(db, job, result, where, now);
  }
  const bool measured = result.status() == "ok";
  storage::FinishJob(db, job.id, measured ? std::optional(result.elapsed_seconds()) : std::nullopt);
}

}  // namespace

void QueueJobs(storage::Database& db, int64_t sweep_id, const v1::Plan& plan,
               const std::vector<Devices>& targets) {
  std::set<std::string> remote_engines;
  for (const Devices& target : targets) {
    const v1::Device& device = target.front().device;
    if (device.backend() == kRemoteBackend) remote_engines.insert(UsableEngines(device));
  }
  std::map<std::string, double> guesses;  // By case. Most targets have the same ones.
  for (int64_t target = 0; target < std::ssize(targets); ++target) {
    for (const storage::PlacedDevice& placed : targets[target]) {
      storage::AddToTarget(db, sweep_id, target, placed.device.device_id());
    }
    const v1::Device& device = targets[target].front().device;
    std::set<std::string> queued;
    for (v1::Case next : plan.cases()) {
      const v1::Setup& setup = next.setup();
      // A remote server is a device of its own, and shares no case with the others.
      const std::string engine = EngineOf(setup);
      if (!Lists(device, engine) &&
          (device.backend() == kRemoteBackend || remote_engines.contains(engine)))
        continue;
      SettleFor(device, next);
      const std::string key = next.SerializeAsString();
      if (!queued.insert(key).second) continue;
      if (!guesses.contains(key)) guesses[key] = GuessSeconds(setup, next.work(), plan.method());
      storage::QueueJob(db, {.sweep_id = sweep_id,
                             .target = target,
                             .setup = setup,
                             .work = next.work(),
                             .expected_seconds = guesses[key]});
    }
  }
}

void RecordLateResult(storage::Database& db, const storage::Job& job, const v1::Result& result,
                      const storage::PlacedDevice& where, absl::Time now) {
  storage::DeleteResultOfJob(db, job.id);
  StoreResult(db, job, result, where, now);
  if (!storage::TallyJobs(db, job.sweep_id).finished.contains("cancelled"))
    storage::EndSweep(db, job.sweep_id, storage::kFinished, "", FormatUtc(now));
}

void RecordResult(storage::Database& db, const storage::Job& job, const v1::Result& result,
                  const storage::PlacedDevice& where, absl::Time now) {
  StoreResult(db, job, result, where, now);
  if (!storage::IsAllFinished(db, job.sweep_id)) return;
  storage::EndSweep(db, job.sweep_id, storage::kFinished, "", FormatUtc(now));
  if (job.setup.workload() == kHealthWorkload) health::JudgeSweep(db, job.sweep_id, now);
}

void RecordEnding(storage::Database& db, const storage::Job& job, const std::string& status,
                  const std::string& error, absl::Time now, std::string device_id) {
  v1::Result result;
  result.set_status(status);
  result.set_error(error);
  if (device_id.empty()) device_id = storage::DevicesOfTarget(db, job.sweep_id, job.target).at(0);
  RecordResult(db, job, result, storage::GetDevice(db, device_id), now);
}

}  // namespace ridgeline
