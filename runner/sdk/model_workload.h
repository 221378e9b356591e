#pragma once

#include <memory>
#include <vector>

#include "runner/sdk/held_model.h"
#include "runner/sdk/speculation.h"
#include "runner/sdk/workload.h"

namespace ridgeline {

// The engine and the models must outlive it.
std::unique_ptr<Workload> NewModelWorkload(Engine& engine, HeldModel& model, Draft draft,
                                           std::vector<Work> cases);

}  // namespace ridgeline
