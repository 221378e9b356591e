#pragma once

#include <string>

#include "platform/machine/gpu.h"
#include "ridgeline/v1/types.pb.h"

namespace ridgeline {

// Writes a card's PCIe link, its power limits and an APU's GTT, as far as its driver tells. A link
// slows down when the card is idle, so call it under load.
void DescribeGpuLimits(const SystemFiles& files, const Gpu& gpu, const std::string& nvml_library,
                       v1::HealthReading& reading);

}  // namespace ridgeline
