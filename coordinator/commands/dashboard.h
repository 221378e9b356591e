#pragma once

#include <vector>

#include "coordinator/service/server.h"

namespace ridgeline {

// The report as a live page, with the fleet and its sweeps. It only reads.
std::vector<Route> DashboardRoutes(Server& server);

}  // namespace ridgeline
