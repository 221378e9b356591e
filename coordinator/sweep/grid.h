#pragma once

#include "common/yaml/values.h"
#include "ridgeline/v1/types.pb.h"

namespace ridgeline {

// Multiplies a sweep's lists for the table of keys into `plan`'s cases. Throws LineError.
void ExpandGrid(const Value& file, const Section& sweep, v1::Plan& plan);

}  // namespace ridgeline
