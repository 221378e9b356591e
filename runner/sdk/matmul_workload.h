#pragma once

#include "measure/matmul.h"
#include "runner/sdk/process_meter.h"
#include "runner/sdk/workload.h"

namespace ridgeline {

// Each case gets a slice that fills its part of the device, and still ends far sooner than a GPU's
// watchdog would step in. The references must outlive the workload.
std::unique_ptr<Workload> NewMatmulWorkload(Multiplier& multiplier, const Operands& operands,
                                            std::vector<MatmulCase> cases, Meter& meter);

}  // namespace ridgeline
