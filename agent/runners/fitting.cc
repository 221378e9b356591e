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

std::optional<double> AvailableBytes(const Execution& execution, std::span<const Side> sides) {
  std::optional<double> bytes = MemoryBudget(execution.files, execution.device);
  for (const Side& side : sides) {
    if (bytes && side.runner && !execution.device.gpu)
      *bytes += ResidentBytes(execution.files, side.runner->channel()->pid());
  }
  return bytes;
}

bool IsRemote(const Side& side) {
  return side.through->engine && side.through->engine->is_remote();
}

// Pausing does not reach a remote server, and one such as vLLM reserves its whole GPU.
bool RunsApart(const Side& side) {
  return side.through != nullptr && side.through->engine &&
         side.through->engine->kind == kOpenAiKind && side.through->device.backend() != "cpu";
}

// Its owner's flags may put layers on the host or on other cards, and only it knows.
bool PlacesItself(const Side& side) {
  const LocalDevice& through = *side.through;
  return through.engine && through.device.backend() != "cpu" &&
         (!through.engine->args.empty() || !through.further_gpus.empty() ||
          through.engine->kind == kOpenAiKind);
}

Holding HoldingOf(const Side& side, const protocol::ModelSource& model) {
  if (!IsServer(*side.through)) return {OwnHolderOn(side.load.setup.backend)};
  Holding holding{Holder::kServer};
  if (!IsGguf(model.folder)) return holding;
  for (const auto& [name, tensor] : ReadGguf(model.folder).tensors)
    holding.file_bytes += static_cast<double>(tensor.bytes);
  return holding;
}

// Gives the bytes that each of a side's cases needs.
std::function<double(const v1::Attempt&)> NeedsOf(const Side& side) {
  if (!side.knows_model() || IsRemote(side)) return [](const v1::Attempt&) { return 0; };
  const protocol::Load& load = side.load;
  std::vector<std::pair<Architecture, Holding>> models = {
      {load.model.shape, HoldingOf(side, load.model)}};
  if (load.draft_tokens > 0) models.emplace_back(load.draft.shape, HoldingOf(side, load.draft));
  return [models, &setup = load.setup](const v1::Attempt& attempt) {
    double bytes = 0;
    for (const auto& [shape, holding] : models)
      bytes +=
          MemoryNeeded(shape, setup.formats(), setup.kernels, FromProto(attempt.work()), holding);
    return bytes;
  };
}

// Returns whether it is skipped.
bool SkipIfTooLarge(const Execution& execution, Side& side, const v1::Attempt& attempt,
                    double needed, std::optional<double> available) {
  // A case that passes the context is wrong on any machine, and the runner says so.
  if (IsMatmul(side.setup) || ContextOverflow(FromProto(attempt.work()), side.load.model.shape))
    return false;
  if (!available || needed <= *available || PlacesItself(side)) {
    side.needed_bytes = std::max(side.needed_bytes, needed);
    return false;
  }
  execution.listener.Report(
      attempt, EndedWith(side.base, absl::UnimplementedError(absl::StrCat(
                                        "the case needs about ", HumanBytes(needed),
                                        " of memory, and ", HumanBytes(*available),
                                        " is available; use a smaller batch, sequence or model"))));
  return true;
}

}  // namespace

std::optional<double> SkipWhatCannotFit(const Execution& execution, std::span<Side> sides) {
  std::optional<double> available = AvailableBytes(execution, sides);
  for (Side& side : sides) {
    execution.Try(side, [&] {
      const auto needed_by = NeedsOf(side);
      std::erase_if(side.pending, [&](const v1::Attempt& attempt) {
        const double needed = needed_by(attempt);
        // What a runner holds on an integrated GPU shows only once it has ended.
        if (available && needed > *available) {
          for (Side& any : sides) any.runner.reset();
          available = AvailableBytes(execution, sides);
        }
        return SkipIfTooLarge(execution, side, attempt, needed, available);
      });
      return absl::OkStatus();
    });
  }
  return available;
}

std::vector<SideGroup> GroupsThatFit(std::span<Side> sides, std::optional<double> available_bytes,
                                     bool is_exclusive) {
  std::vector<SideGroup> groups;
  std::vector<SideGroup> apart;
  for (Side& side : sides) {
    if (side.pending.empty()) continue;
    if (is_exclusive || RunsApart(side)) {
      apart.push_back({.sides = {&side}});
      continue;
    }
    const double bytes = side.needed_bytes + kRunnerBytes;
    auto group = std::ranges::find_if(
        groups, [&](const SideGroup& one) { return bytes <= one.spare_bytes; });
    if (group == groups.end())
      group =
          groups.insert(group, {.spare_bytes = kSharedPart * available_bytes.value_or(INFINITY)});
    group->sides.push_back(&side);
    group->spare_bytes -= bytes;
  }
  for (SideGroup& group : groups) group.spare_bytes -= kRunnerBytes;
  groups.insert(groups.end(), apart.begin(), apart.end());
  return groups;
}

}  // namespace ridgeline
