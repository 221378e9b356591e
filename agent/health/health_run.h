#pragma once

#include "agent/runners/execution.h"

namespace ridgeline {

// Probes the lease's device with the machine to itself, and reports what that and the system tell.
void ReportHealth(const Execution& execution, const v1::Side& side);

}  // namespace ridgeline
