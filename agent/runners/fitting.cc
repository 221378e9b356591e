#include "agent/runners/fitting.h"

#include <absl/strings/str_cat.h>

#include <algorithm>
#include <cmath>

#include "agent/devices/memory_budget.h"
#include "agent/engines/engine_model.h"
#include "agent/runners/ending.h"
#include "common/rpc/conversions.h"
#include "common/text/text.h"
#include "measure/memory_needed.h"
#include "model/checkpoint.h"
#include "model/formats/gguf.h"

namespace ridgeline {
namespace {

// An engine's own code and heap, or its context on a GPU.
constexpr double kRunnerBytes = 500e6;
// Needs are estimates, and too little room would cost a case that runs well alone.
constexpr double kSharedPart = 0.8;

std::optional<double> AvailableBytes(const Execution& execution,
                                     std::span<const LeasedSetup> setups) {
  std::optional<double> bytes = MemoryBudget(execution.files, execution.device);
  for (const LeasedSetup& leased : setups) {
    if (bytes && leased.runner && !execution.device.gpu)
      *bytes += ResidentBytes(leased.runner->channel()->pid());
  }
  return bytes;
}

// Pausing does not reach a running server, and one such as vLLM reserves its whole GPU.
bool RunsApart(const LeasedSetup& leased) {
  return leased.through != nullptr && leased.through->traits().reserves_gpu &&
         (leased.through->device.backend() != "cpu" || leased.through->is_running());
}

// Its owner's flags may put layers on the host or on other cards, and only it knows.
bool PlacesItself(const LeasedSetup& leased) {
  const LocalDevice& through = *leased.through;
  return through.device.backend() != "cpu" &&
         (through.traits().places_itself || !leased.setup.settings().empty() ||
          !through.further_gpus.empty());
}

Holding HoldingOf(const LeasedSetup& leased, const protocol::ModelSource& model) {
  if (!leased.through->traits().is_server) return {OwnHolderOn(leased.load.setup.backend)};
  Holding holding{Holder::kServer};
  if (!IsGguf(model.folder)) return holding;
  for (const auto& [name, tensor] : ReadGgufWithoutTokens(model.folder).tensors)
    holding.file_bytes += static_cast<double>(tensor.bytes);
  return holding;
}

// Gives the bytes that each of a set-up's cases needs.
std::function<double(const v1::Attempt&)> NeedsOf(const LeasedSetup& leased) {
  if (leased.through->is_running() || !(leased.ledger || leased.knows_architecture()))
    return [](const v1::Attempt&) { return 0; };
  if (!leased.knows_architecture()) {
    return
        [model = CostModel(*leased.ledger, leased.load.setup.formats())](
            const v1::Attempt& attempt) { return MemoryNeeded(model, FromProto(attempt.work())); };
  }
  const protocol::Load& load = leased.load;
  std::vector<std::pair<Architecture, Holding>> models = {
      {load.model.shape, HoldingOf(leased, load.model)}};
  if (load.draft_tokens > 0) models.emplace_back(load.draft.shape, HoldingOf(leased, load.draft));
  return [models, &setup = load.setup](const v1::Attempt& attempt) {
    double bytes = 0;
    for (const auto& [shape, holding] : models)
      bytes +=
          MemoryNeeded(shape, setup.formats(), setup.kernels, FromProto(attempt.work()), holding);
    return bytes;
  };
}

// Returns whether it is skipped.
bool SkipIfTooLarge(const Execution& execution, LeasedSetup& leased, const v1::Attempt& attempt,
                    double needed, std::optional<double> available) {
  // A case that passes the context is wrong on any machine, and the runner says so.
  if (!HasModel(leased.setup) ||
      (leased.knows_architecture() &&
       ContextOverflow(FromProto(attempt.work()), leased.load.model.shape)))
    return false;
  if (!available || needed <= *available || PlacesItself(leased)) {
    leased.needed_bytes = std::max(leased.needed_bytes, needed);
    return false;
  }
  execution.listener.Report(
      attempt,
      EndedWith(leased.base, absl::UnimplementedError(absl::StrCat(
                                 "the case needs about ", HumanBytes(needed), " of memory, and ",
                                 HumanBytes(*available),
                                 " is available; use a smaller batch, sequence or model"))));
  return true;
}

}  // namespace

std::optional<double> SkipWhatCannotFit(const Execution& execution, std::span<LeasedSetup> setups) {
  std::optional<double> available = AvailableBytes(execution, setups);
  for (LeasedSetup& leased : setups) {
    execution.Try(leased, [&] {
      const auto needed_by = NeedsOf(leased);
      std::erase_if(leased.pending, [&](const v1::Attempt& attempt) {
        const double needed = needed_by(attempt);
        // What a runner holds on an integrated GPU shows only once it has ended.
        if (available && needed > *available) {
          for (LeasedSetup& any : setups) any.runner.reset();
          available = AvailableBytes(execution, setups);
        }
        return SkipIfTooLarge(execution, leased, attempt, needed, available);
      });
      return absl::OkStatus();
    });
  }
  return available;
}

std::vector<SetupGroup> GroupsThatFit(std::span<LeasedSetup> setups,
                                      std::optional<double> available_bytes, bool is_exclusive) {
  std::vector<SetupGroup> groups;
  std::vector<SetupGroup> apart;
  for (LeasedSetup& leased : setups) {
    if (leased.pending.empty()) continue;
    if (is_exclusive || RunsApart(leased)) {
      apart.push_back({.setups = {&leased}});
      continue;
    }
    const double bytes = leased.needed_bytes + kRunnerBytes;
    auto group = std::ranges::find_if(
        groups, [&](const SetupGroup& one) { return bytes <= one.spare_bytes; });
    if (group == groups.end())
      group =
          groups.insert(group, {.spare_bytes = kSharedPart * available_bytes.value_or(INFINITY)});
    group->setups.push_back(&leased);
    group->spare_bytes -= bytes;
  }
  for (SetupGroup& group : groups) group.spare_bytes -= kRunnerBytes;
  groups.insert(groups.end(), apart.begin(), apart.end());
  return groups;
}

}  // namespace ridgeline
