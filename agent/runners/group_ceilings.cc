#include "agent/runners/group_ceilings.h"

#include <ranges>

#include "common/rpc/conversions.h"
#include "common/system/log.h"
#include "common/system/status.h"
#include "common/text/text.h"
#include "measure/keys.h"
#include "measure/roofline.h"

namespace ridgeline {
namespace {

// As Result.arithmetics, for a load that the back end `prober` measures the ceilings of.
std::vector<std::string> ArithmeticsOf(const LeasedSetup& leased, std::string_view prober) {
  const LocalDevice& through = *leased.through;
  const protocol::Load& load = leased.load;
  if (prober == "cpu") return {};
  const Precision precision = leased.probed().precision;
  const bool is_quantized = IsQuantized(precision);
  const bool on_vulkan = load.setup.backend == "vulkan";
  const std::string_view widened = prober == "vulkan" ? "fp16" : "bf16";
  std::vector<std::string> names = {std::string(is_quantized ? widened : Name(precision))};

  if (!through.traits().is_hosted) {
    // ggml cannot be told to sum experts' products in fp32.
    if (on_vulkan && precision != Precision::kFp32 && load.model.shape.experts > 0)
      names.emplace_back(kFp16SumsArithmetic);
    return names;
  }
  if (is_quantized) names.emplace_back(kInt8Arithmetic);
  // A runner says how it computes. llama.cpp takes what is fastest, and any server may be that.
  if (!through.traits().is_server) return names;
  if (precision == Precision::kFp32 && !on_vulkan) {
    names.emplace_back(kTf32Arithmetic);
  } else if (precision != Precision::kBf16 && precision != Precision::kTf32) {
    names.emplace_back(kFp16SumsArithmetic);
  }
  return names;
}

}  // namespace

// The ceilings are those at the device's own power limit. A running server leaves the probes no
// turn on an exclusive card.
bool GroupCeilings::IsJudged(const LeasedSetup& leased) const {
  const std::optional<Prober>& prober = execution_.device.prober;
  return !execution_.lease.method().skip_ceilings() && leased.has_costs() &&
         leased.setup.power_limit_w() == 0 &&
         (leased.through->further_gpus.empty() || !leased.through->further_places.empty()) &&
         !(execution_.is_exclusive && leased.through->is_running()) &&
         !HasFlag(leased.base, kPartlyOnCpuFlag) && prober &&
         std::ranges::count(prober->precisions, leased.probed().precision) > 0;
}

CeilingKeeper::RunProbes GroupCeilings::ProbesOf(const LeasedSetup& leased,
                                                 const std::string& arithmetic) {
  return [this, &leased, arithmetic](int64_t passes) -> absl::StatusOr<CeilingKeeper::ProbeRun> {
    auto run = probers_.Calibrate(leased.probed(), arithmetic, passes, others_());
    // A GPU shows only now that the models have left no room. Earlier samples then stand alone.
    const auto is_loaded = [](const LeasedSetup* any) {
      return any->runner && any->runner->loaded();
    };
    if (absl::IsResourceExhausted(run.status()) && std::ranges::any_of(group_.setups, is_loaded))
      return CeilingKeeper::ProbeRun{.contended = true};
    return run;
  };
}

absl::Status GroupCeilings::Establish(LeasedSetup& leased) {
  if (!IsJudged(leased)) return absl::OkStatus();
  const Key key = KeyOf(leased);
  const std::string_view precision = Name(leased.probed().precision);
  if (leased.given.setup().precision().empty()) leased.base.set_probed_precision(precision);
  if (!keepers_.contains(key)) {
    CeilingKeeper keeper(probers_.LevelsFor(key.second), execution_.probe_passes, ProbesOf(leased));
    const v1::Side& given = leased.given;
    std::optional<Ceilings> stored;
    if (given.has_ceilings()) stored = FromProto(given.ceilings());
    if (given.ceilings_by_precision().contains(precision))
      stored = FromProto(given.ceilings_by_precision().at(precision));
    RETURN_IF_ERROR(WithContext(keeper.Establish(stored, given.check_ceilings()),
                                "cannot measure the ceilings"));
    if (keeper.are_new()) seen_once_.insert(key);
    keepers_.emplace(key, std::move(keeper));
  }
  const std::string& prober = execution_.device.prober->backend;
  if (prober == "vulkan" && leased.load.setup.backend != prober)
    leased.base.add_flags(kVulkanCeilingsFlag);
  const std::vector<std::string> names = ArithmeticsOf(leased, prober);
  leased.base.mutable_arithmetics()->Assign(names.begin(), names.end());
  for (const std::string& name : names | std::views::drop(1))
    RETURN_IF_ERROR(WithContext(keepers_.at(key).Include(name, ProbesOf(leased, name)),
                                "cannot measure the ceiling in " + name));
  for (const LocalDevice& place : leased.through->further_places) {
    if (place.gpu) CeilingsOfPlace(leased, place).IgnoreError();  // While it has room to probe in.
  }
  return absl::OkStatus();
}

const absl::StatusOr<Ceilings>& GroupCeilings::CeilingsOfPlace(const LeasedSetup& leased,
                                                               const LocalDevice& place) {
  const Setup setup{.precision = leased.probed().precision, .threads = place.device.usable_cores()};
  const auto measure = [&]() -> absl::StatusOr<Ceilings> {
    if (!place.prober) return absl::NotFoundError("nothing can probe it");
    Probers probers(execution_, place);
    const auto probes_of = [&](const std::string& arithmetic) {
      return [&, arithmetic](int64_t passes) {
        return probers.Calibrate(setup, arithmetic, passes, others_());
      };
    };
    CeilingKeeper keeper(probers.LevelsFor(setup.threads), execution_.probe_passes, probes_of(""));
    RETURN_IF_ERROR(keeper.Establish(std::nullopt, /*check=*/false));
    const std::vector<std::string> names = ArithmeticsOf(leased, place.prober->backend);
    for (const std::string& name : names | std::views::drop(1))
      RETURN_IF_ERROR(keeper.Include(name, probes_of(name)));
    return AsRun(keeper.ceilings(), Kernels::kTuned, std::nullopt,
                 FastestOf(names, keeper.ceilings()));
  };
  const auto [entry, is_new] = of_places_.try_emplace({&place, setup.precision});
  if (is_new) entry->second = measure();
  return entry->second;
}

void GroupCeilings::AddPlaces(LeasedSetup& leased) {
  if (!IsJudged(leased) || !leased.ledger) return;
  const std::vector<std::string>& names = leased.ledger->places;
  const std::vector<LocalDevice>& places = leased.through->further_places;
  for (size_t index = 1; index < names.size(); ++index) {
    const auto place = std::ranges::find(places, names[index], &LocalDevice::key);
    const absl::StatusOr<Ceilings> ceilings = place != places.end()
                                                  ? CeilingsOfPlace(leased, *place)
                                                  : absl::NotFoundError("it is unknown");
    if (!ceilings.ok()) {
      leased.base.add_flags(kPartlyOnCpuFlag);
      leased.base.set_cost_note(
          ValidUtf8(absl::StrCat("a part lies on ", names[index],
                                 ", which has no ceilings: ", ceilings.status().message())));
      return;
    }
    if (ceilings->contended) leased.base.add_flags("ceilings-contended");
    NoteRoofsOfPlace(index,
                     RoofsFor(*ceilings, {.working_set_bytes = leased.ledger->StepBytes(index)}),
                     *leased.base.mutable_conditions());
  }
}

absl::Status GroupCeilings::LookAgain(LeasedSetup& leased) {
  if (seen_once_.erase(KeyOf(leased)) == 0) return absl::OkStatus();
  return WithContext(keepers_.at(KeyOf(leased)).Raise(), "cannot measure the ceilings");
}

double GroupCeilings::FlopsPerSecond(const LeasedSetup& leased) const {
  const auto keeper = keepers_.find(KeyOf(leased));
  return keeper != keepers_.end() ? keeper->second.ceilings().flops_per_second
                                  : leased.given.ceilings().flops_per_second();
}

LeaseListener& GroupCeilings::Judging(const LeasedSetup& leased, LeaseListener& next) {
  if (!IsJudged(leased)) return next;
  return checkers_.try_emplace(&leased, keepers_.at(KeyOf(leased)), leased.probed(), next)
      .first->second;
}

decltype(Contender::probe_ceilings) GroupCeilings::TurnsBeside(const LeasedSetup& leased) {
  const v1::Method& method = execution_.lease.method();
  const bool is_split = leased.ledger && !leased.ledger->places.empty();
  if (!IsJudged(leased) || is_split || (method.has_runs() && method.runs() < kFewestMoments))
    return nullptr;
  if (!turns_)
    turns_.emplace(execution_.clock, group_.spare_bytes,
                   [this](const auto& request) { return probers_.TakeTurn(request); });
  return [this, &leased, &keeper = keepers_.at(KeyOf(leased))](const v1::Work& work,
                                                               const v1::Result& result) {
    return turns_->Now(keeper, leased.probed(), CostOf(work, leased.probed(), result),
                       ArithmeticOf(leased.base, keeper.ceilings()));
  };
}

void GroupCeilings::ReleaseHeldResults() {
  std::set<Key> beaten;
  for (const auto& [leased, checker] : checkers_) {
    if (checker.holds_results()) beaten.insert(KeyOf(*leased));
  }
  for (const Key& key : beaten) {
    if (execution_.task.stop.stop_requested() || !raised_.insert(key).second) continue;
    const absl::Status raised = keepers_.at(key).Raise();
    if (!raised.ok()) LogInfo("cannot measure the ceilings again: ", raised.message());
  }
  for (auto& [leased, checker] : checkers_) checker.Release();
}

}  // namespace ridgeline
