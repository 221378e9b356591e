#pragma once

#include <string>
#include <vector>

#include "coordinator/analysis/result_row.h"
#include "ridgeline/v1/client.pb.h"

// All of this is safe to print.
namespace ridgeline {

// "bandwidth: 12.1 GB/s against 30.4 GB/s (3 like devices)"
std::string CheckText(const v1::HealthCheck& check);

// Those of all the device's checks that warn. Empty if none does.
std::string WarningsText(const v1::DeviceHealth& health);

// A sentence for each device with a warning that bears on any of the rows.
std::vector<std::string> WarningsAbout(const Rows& rows, const v1::ListAgentsResponse& fleet);

}  // namespace ridgeline
