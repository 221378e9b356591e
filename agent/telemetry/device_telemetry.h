#pragma once

#include "agent/devices/discovery.h"
#include "agent/telemetry/telemetry.h"

namespace ridgeline {

// Watches this machine, with the sensors that suit the device. `files` must outlive the result.
Telemetry TelemetryFor(const LocalDevice& local, const SystemFiles& files, const Runners& runners);

}  // namespace ridgeline
