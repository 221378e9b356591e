#include "agent/engines/engine_model.h"

#include <absl/strings/str_cat.h>

#include "common/rpc/engine_offers.h"
#include "common/rpc/model_names.h"
#include "common/system/status.h"
#include "engines/kinds/kinds.h"
#include "model/formats/gguf_names.h"
#include "model/headers/estimates.h"

namespace ridgeline {

absl::Status CheckEngineSupport(const LocalDevice& through, const v1::Setup& setup) {
  if (!through.traits().is_hosted) return absl::OkStatus();
  const EngineDeclaration& engine = *through.engine;
  const auto refuse = [&](const auto&... parts) {
    return absl::UnimplementedError(absl::StrCat("the engine ", engine.name, parts...));
  };
  if (setup.kernels() != Name(Kernels::kTuned))
    return refuse(" has no ", setup.kernels(), " kernels");
  if (!setup.sparsity().empty()) return refuse(" takes no sparse weights; only ridgeline does");
  if (!setup.draft().empty() && !engine.traits.takes_draft)
    return refuse(" takes no draft; ridgeline and llama.cpp do");
  if (!setup.kv_type().empty() && !engine.traits.takes_kv_type)
    return refuse(" takes no KV type; remove kv_types");
  if (setup.model().weights() == kRandom && !engine.traits.takes_random_weights)
    return refuse(
        " needs a checkpoint, and has no random weights; name a model that is published or in a "
        "folder");
  if (!engine.model.empty() &&
      setup.model().name() != ModelNamed(engine.model).value_or(v1::Model()).name() &&
      setup.model().name() != engine.model)
    return refuse(" serves only ", engine.model);
  if (!engine.traits.takes_threads && setup.threads() > 0 &&
      setup.threads() != through.device.usable_cores())
    return refuse(" cannot be given a count of threads; its command needs \"{threads}\"");
  return absl::OkStatus();
}

absl::Status CheckSettings(const v1::Device& device, const v1::Setup& setup) {
  const v1::Engine* const offer = OfferOf(device, setup.engine());
  const KeyValues settings = SettingsIn(setup.settings());
  if (!setup.settings().empty() && (offer == nullptr || settings.empty()))
    return absl::UnimplementedError("this engine takes no such settings");
  for (const auto& [name, value] : settings) {
    if (const std::string reason = WhyNotSettable(*offer, name, value); !reason.empty())
      return absl::UnimplementedError(reason);
  }
  return absl::OkStatus();
}

static bool HoldsModels(const LocalDevice& through) {
  return through.engine && KindOf(*through.engine).look_up != nullptr;
}

static absl::StatusOr<ObtainedModel> HeldModelOf(const EngineDeclaration& engine,
                                                 const v1::Setup& setup, const Task& task) {
  const EnginesOwnModel held = KindOf(engine).look_up(engine, setup.model().name(), task.stop);
  if (!setup.precision().empty() && setup.precision() != held.label.precision)
    return absl::UnimplementedError(
        absl::StrCat(engine.name, " holds ", setup.model().name(), " in ",
                     held.label.precision.empty() ? "an unknown precision" : held.label.precision,
                     "; name no precision"));
  return ObtainedModel{.source = {.folder = held.name, .digest = held.digest},
                       .precision = setup.precision(),
                       .label = held.label,
                       .ledger = held.ledger};
}

absl::StatusOr<ObtainedModel> ObtainFor(const LocalDevice& through, const v1::Setup& setup,
                                        ModelStore& store, const Task& task) {
  const v1::Model& model = setup.model();
  if (!through.traits().is_hosted) return store.Obtain(model, task);
  if (HoldsModels(through))
    return Capture([&] { return HeldModelOf(*through.engine, setup, task); });
  absl::StatusOr<ObtainedModel> obtained = store.Obtain(model, task, ModelStore::Families::kAny);
  if (obtained.ok() || !through.engine->is_running() || absl::IsCancelled(obtained.status()))
    return obtained;
  return ObtainedModel{.flags = {"no-tokenizer"}};
}

bool LeavesPrecisionOpen(const LocalDevice& through, const v1::Setup& setup,
                         const ObtainedModel& model) {
  if (!through.traits().is_hosted) return false;
  if (setup.precision().empty()) return model.precision.empty();
  const EngineDeclaration& engine = *through.engine;
  const bool file_settles_it =
      !engine.is_running() && (engine.traits.takes_gguf || !model.precision.empty());
  return engine.traits.chooses_precision && !file_settles_it;
}

absl::StatusOr<Ledger> LedgerAsHeld(const LocalDevice& through, const v1::Setup& setup,
                                    const ObtainedModel& model) {
  if (!model.ledger.ok() || HoldsModels(through)) return model.ledger;
  if (!setup.draft().empty())
    return absl::UnknownError(
        "a draft's passes are counted only for the families that Ridgeline runs");
  const bool is_open = LeavesPrecisionOpen(through, setup, model);
  const auto is_float = [](std::string_view name) {
    return IsOwnPrecision(name) && !IsQuantized(ParsePrecision(name));
  };
  if (IsGguf(model.source.folder)) {
    // Only a server is known to compute from a file's own blocks.
    const bool is_as_stored =
        is_open || setup.precision().empty() || setup.precision() == model.precision;
    if (through.traits().is_server && is_as_stored) return model.ledger;
  } else if (!is_open && is_float(setup.precision()) && is_float(model.ledger->precision)) {
    return InFloats(*model.ledger, setup.precision().ends_with("32") ? 4 : 2);
  }
  return absl::UnknownError("the engine does not say in which types it holds these weights");
}

}  // namespace ridgeline
