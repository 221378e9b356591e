#include "agent/telemetry/device_telemetry.h"

#include "agent/devices/cpu.h"
#include "agent/devices/gpu_inventory.h"

namespace ridgeline {

Telemetry TelemetryFor(const LocalDevice& local, const SystemFiles& files, pid_t runner) {
  Telemetry::Subject subject{.kind = local.device.kind()};
  if (local.gpu && local.gpu->vendor == "nvidia") {
    subject.sensor =
        NewNvmlSensor(*local.gpu, {.library = LocateNvml(files, kNvmlLibrary),
                                   .runner = runner,
                                   .runner_computes = local.device.backend() == "cuda"});
  } else if (local.gpu && !local.gpu->sysfs_folder.empty()) {
    subject.sensor = NewAmdgpuSensor(files, *local.gpu, runner, SystemClock());
  }
  return {files, AllowedCpus(), runner, SystemClock(), std::move(subject)};
}

}  // namespace ridgeline
