#pragma once

#include <string>
#include <vector>

#include "agent/devices/discovery.h"
#include "measure/protocol.h"

namespace ridgeline {

// As Result.arithmetics, for a load that the back end `prober` measures the ceilings of.
std::vector<std::string> ArithmeticsOf(const LocalDevice& through, const protocol::Load& load,
                                       std::string_view prober);

}  // namespace ridgeline
