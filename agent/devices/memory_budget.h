#pragma once

#include <cstdint>
#include <optional>

#include "agent/devices/discovery.h"
#include "agent/devices/system_files.h"

namespace ridgeline {

// The bytes that a runner may count on: what is free on the host, or all of a discrete card's.
// Nothing if that is unknown.
std::optional<int64_t> MemoryBudget(const SystemFiles& files, const LocalDevice& local);

// The same, with what a CPU's runner `pid` holds between requests, which it would give up.
std::optional<int64_t> MemoryForRunner(const SystemFiles& files, const LocalDevice& local, int pid);

}  // namespace ridgeline
