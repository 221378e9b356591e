#pragma once

#include <span>
#include <vector>

#include "measure/ceilings.h"
#include "runner/sdk/process_meter.h"

namespace ridgeline {

// Doubles a probe's size until one run fills a sample, and returns the last three. Devices differ
// ten-thousandfold, and a size that fills the fastest would trip the watchdog of the slowest.
std::vector<Probe> GrowingProbes(const std::function<Probe(int64_t size)>& make, int64_t smallest,
                                 int64_t largest, Meter& meter);

// Sizes grow as far as the moment allows, so another process may lack the very probe. The largest
// of the same kernel, with which a name starts, then stands in. Null if there is none.
const Probe* FindProbe(std::span<const Probe> probes, std::string_view ceiling,
                       std::string_view name);

// Times every probe once in each pass, so that each probe's samples are spread over the whole time.
std::vector<ProbeSample> RunProbes(std::span<const Probe> probes, int64_t passes, Meter& meter);

}  // namespace ridgeline
