#include "agent/telemetry/device_telemetry.h"

#include "platform/machine/cpu.h"
#include "platform/machine/gpu_inventory.h"

namespace ridgeline {

Telemetry TelemetryFor(const LocalDevice& local, const SystemFiles& files, const Runners& runners) {
  std::vector<Gpu> gpus = local.further_gpus;
  if (local.gpu) gpus.insert(gpus.begin(), *local.gpu);
  std::vector<std::unique_ptr<GpuSensor>> sensors;
  for (const Gpu& gpu : gpus) {
    if (gpu.vendor == "nvidia") {
      sensors.push_back(NewNvmlSensor(gpu, {.library = LocateNvml(files, kNvmlLibrary),
                                            .runners_compute = local.device.backend() == "cuda"}));
    } else if (!gpu.sysfs_folder.empty()) {
      sensors.push_back(NewAmdgpuSensor(files, gpu, SystemClock()));
    }
  }
  std::erase(sensors, nullptr);
  Telemetry::Device device{.kind = local.device.kind()};
  if (!gpus.empty() && sensors.size() == gpus.size())
    device.sensor = SumOfSensors(std::move(sensors));
  return {files, AllowedCpus(), runners, SystemClock(), std::move(device)};
}

}  // namespace ridgeline
