#pragma once

#include <vector>

#include "ridgeline/v1/agent.pb.h"

namespace ridgeline {

// A lease has its first side in fields of its own, where every release looks for it.
std::vector<v1::Side> SidesOf(const v1::Lease& lease);
void AddSide(v1::Side side, v1::Lease& lease);

}  // namespace ridgeline
