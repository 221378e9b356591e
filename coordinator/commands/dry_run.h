#pragma once

#include "coordinator/commands/commands.h"
#include "ridgeline/v1/types.pb.h"

namespace ridgeline {

// Lists the plan's cases, how long they would take and which of them would fail. Runs nothing.
void PrintDryRun(const Endpoint& endpoint, const v1::Plan& plan, const std::string& sweep_file,
                 Format format);

}  // namespace ridgeline
