#include <span>

#include "platform/machine/gpu_sensor.h"

namespace ridgeline {
namespace {

class SumSensor : public GpuSensor {
 public:
  explicit SumSensor(std::vector<std::unique_ptr<GpuSensor>> sensors)
      : sensors_(std::move(sensors)) {}

  GpuReading Read(const Runners& runners) override {
    GpuReading total = sensors_.front()->Read(runners);
    for (const std::unique_ptr<GpuSensor>& sensor : std::span(sensors_).subspan(1)) {
      const GpuReading next = sensor->Read(runners);
      for (const auto field :
           {&GpuReading::power_w, &GpuReading::energy_j, &GpuReading::other_processes}) {
        const std::optional<double> sum = total.*field;
        const std::optional<double> part = next.*field;
        total.*field = sum && part ? std::optional(*sum + *part) : std::nullopt;
      }
    }
    return total;
  }

 private:
  std::vector<std::unique_ptr<GpuSensor>> sensors_;
};

}  // namespace

std::unique_ptr<GpuSensor> SumOfSensors(std::vector<std::unique_ptr<GpuSensor>> sensors) {
  return std::make_unique<SumSensor>(std::move(sensors));
}

}  // namespace ridgeline
