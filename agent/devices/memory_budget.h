#pragma once

#include <cstdint>
#include <optional>

#include "agent/devices/discovery.h"
#include "platform/machine/system_files.h"

namespace ridgeline {

// The bytes that a runner may count on: what is free on the host, or all of a discrete card's.
// Nothing if that is unknown.
std::optional<int64_t> MemoryBudget(const SystemFiles& files, const LocalDevice& local);

// What a process would give up by ending.
int64_t ResidentBytes(int pid);

}  // namespace ridgeline
