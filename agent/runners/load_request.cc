#include "agent/runners/load_request.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>

#include "common/rpc/conversions.h"
#include "common/system/paths.h"
#include "common/text/text.h"

namespace ridgeline {

std::string SubjectOf(const v1::Setup& setup) {
  return IsMatmul(setup) ? setup.workload() : setup.model().name();
}

absl::Status CheckSupport(const v1::Device& device, const v1::Setup& setup) {
  if (!device.unusable().empty()) return absl::FailedPreconditionError(device.unusable());
  if (!setup.workload().empty() && !IsMatmul(setup)) {
    return absl::UnimplementedError("this agent has no workload '" + setup.workload() +
                                    "'; upgrade it");
  }
  if (std::ranges::count(device.precisions(), setup.precision()) == 0) {
    return absl::UnimplementedError(absl::StrCat(device.device_id(), " cannot compute in ",
                                                 setup.precision(), "; it has ",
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
           .kernels = IsMatmul(setup) ? Kernels::kTuned : ParseKernels(setup.kernels()),
           .threads = setup.threads(),
           .device = local.key},
          CacheHome() / "ridgeline/reference-logits",
          IsMatmul(setup) ? kMatmulWorkload : kGpt2Workload};
}

}  // namespace ridgeline
