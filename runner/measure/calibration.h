#pragma once

#include <span>
#include <vector>

#include "runner/measure/ceilings.h"
#include "runner/measure/process_meter.h"

namespace ridgeline {

// Times every probe once in each pass, so that each probe's samples are spread over the whole time.
std::vector<ProbeSample> RunProbes(std::span<const Probe> probes, int64_t passes, Meter& meter);

}  // namespace ridgeline
