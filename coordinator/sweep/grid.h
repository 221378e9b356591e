#pragma once

#include "common/yaml/values.h"
#include "ridgeline/v1/types.pb.h"

namespace ridgeline {

// Those that a sweep, or one of its `parts`, gives lists for.
std::vector<std::string_view> GridKeyNames();

// Multiplies a sweep's lists for the table of keys into `plan`'s cases. Throws LineError.
void ExpandGrid(const Value& file, const Section& sweep, v1::Plan& plan);

}  // namespace ridgeline
