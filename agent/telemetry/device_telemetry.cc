#include "agent/telemetry/device_telemetry.h"

#include "agent/devices/cpu.h"
#include "agent/devices/gpu_inventory.h"

namespace ridgeline {

Telemetry TelemetryFor(const LocalDevice& local, const SystemFiles& files, const Runners& runners) {
  Telemetry::Device device{.kind = local.device.kind()};
  if (local.gpu && local.gpu->vendor == "nvidia") {
    device.sensor =
        NewNvmlSensor(*local.gpu, {.library = LocateNvml(files, kNvmlLibrary),
                                   .runners_compute = local.device.backend() == "cuda"});
  } else if (local.gpu && !local.gpu->sysfs_folder.empty()) {
    device.sensor = NewAmdgpuSensor(files, *local.gpu, SystemClock());
  }
  return {files, AllowedCpus(), runners, SystemClock(), std::move(device)};
}

}  // namespace ridgeline
