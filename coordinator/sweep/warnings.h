#pragma once

#include <string>

#include "common/yaml/values.h"
#include "ridgeline/v1/types.pb.h"

namespace ridgeline {

// Notes in a plan, which has its cases and its method, what its file asks for and will not get.
void AddWarnings(const Section& sweep, const std::string& file_name, v1::Plan& plan);

}  // namespace ridgeline
