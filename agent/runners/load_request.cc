#include "agent/runners/load_request.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>

#include "common/rpc/conversions.h"
#include "common/system/paths.h"
#include "common/text/text.h"

namespace ridgeline {

std::string SubjectOf(const v1::Setup& setup) {
  if (!HasModel(setup)) return setup.workload();
  return setup.model().name() + (setup.engine().empty() ? "" : " in " + setup.engine());
}

absl::Status CheckSupport(const v1::Device& device, const v1::Setup& setup) {
  if (!device.unusable().empty()) return absl::FailedPreconditionError(device.unusable());
  if (!setup.precision().empty() &&
      std::ranges::count(device.precisions(), setup.precision()) == 0) {
    return absl::UnimplementedError(
        absl::StrCat(device.device_id(), setup.engine().empty() ? "" : " through " + setup.engine(),
                     " cannot compute in ", setup.precision(), "; it has ",
                     absl::StrJoin(device.precisions(), ", ")));
  }
  if (setup.threads() > device.usable_cores()) {
    return absl::UnimplementedError(absl::StrCat(
        "threads (", setup.threads(), ") exceeds the agent's ",
        Counted(device.usable_cores(), "usable core"), "; lower it, or give the agent more cores"));
  }
  return absl::OkStatus();
}

protocol::Load LoadRequest(const protocol::ModelSource& model, const v1::Setup& setup,
                           const LocalDevice& local) {
  return {model,
          {.backend = local.device.backend(),
           .precision = ParsePrecision(setup.precision()),
           .kernels = !HasModel(setup) ? Kernels::kTuned : ParseKernels(setup.kernels()),
           .threads = setup.threads(),
           .device = local.key,
           .kv_type = ParseFormats(setup.precision(), setup.kv_type()).kv_type,
           .sparsity = setup.sparsity()},
          CacheHome() / "ridgeline/reference-logits",
          !HasModel(setup) ? kMatmulWorkload : kModelWorkload,
          /*narrates=*/true,
          setup.quality(),
          setup.engine()};
}

absl::Status TakeFilesPrecision(const ObtainedModel& model, const v1::Device& device,
                                v1::Setup& setup) {
  if (!setup.precision().empty()) return absl::OkStatus();
  if (model.precision.empty()) {
    return absl::FailedPreconditionError(absl::StrCat(
        setup.model().name(),
        " holds none of Ridgeline's precisions (F32, F16, BF16, Q8_0, Q4_0 and Q4_K_M); get such a "
        "file, name a precision to convert it to, or name an engine of the kind llama.cpp"));
  }
  setup.set_precision(model.precision);
  return CheckSupport(device, setup);
}

std::string ActivityText(const protocol::Progressed& progress, const v1::Setup& setup) {
  return absl::StrCat(progress.activity, " ", SubjectOf(setup), ", ", Percent(progress.share));
}

}  // namespace ridgeline
