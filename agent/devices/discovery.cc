#include "agent/devices/discovery.h"

#include <absl/strings/str_cat.h>

#include "agent/devices/cpu.h"
#include "agent/runners/runner_process.h"
#include "common/status.h"
#include "common/text.h"

namespace ridgeline {
namespace {

absl::StatusOr<Backend> AskRunner(const std::filesystem::path& runner, const std::string& backend) {
  ASSIGN_OR_RETURN(const auto process, RunnerProcess::Start(runner));
  ASSIGN_OR_RETURN(const auto described, process->AskFor<protocol::Described>(
                                             protocol::Describe{}, absl::Minutes(1), {}));
  const auto found = std::ranges::find(described.backends, backend, &Backend::name);
  if (found != described.backends.end()) return *found;
  return absl::NotFoundError(absl::StrCat(runner.string(), " has no ", backend, " back end"));
}

}  // namespace

std::vector<LocalDevice> DiscoverDevices(const SystemFiles& files, const std::string& agent,
                                         const std::filesystem::path& runner_folder) {
  LocalDevice cpu{DescribeCpu(files, AllowedCpus()), runner_folder / "runner-torch"};
  v1::Device& device = cpu.device;
  device.set_hardware_id(agent + "/cpu");
  device.set_device_id(device.hardware_id() + ":" + device.backend());
  const absl::StatusOr<Backend> backend = AskRunner(cpu.runner, device.backend());
  if (backend.ok()) {
    device.set_engine_version(backend->engine_version);
    for (const Precision precision : backend->precisions) device.add_precisions(Name(precision));
  } else {
    device.set_unusable(
        ValidUtf8(absl::StrCat(backend.status().message(),
                               "; run scripts/build, and keep runner-torch beside the agent")));
  }
  return {cpu};
}

}  // namespace ridgeline
