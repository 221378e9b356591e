#pragma once

#include <memory>

#include "runner/sdk/process_meter.h"

namespace ridgeline {

// Counts the CPU time and the memory of the processes that descend from this one. Unless their
// memory `holds_model`, its peak is unknown.
std::unique_ptr<Meter> NewGroupMeter(bool holds_model);

// Kills those other processes, as before a server starts again.
void EndEngineProcesses();

// Whether any of them has a GPU's device file open.
bool GroupUsesGpu();

}  // namespace ridgeline
