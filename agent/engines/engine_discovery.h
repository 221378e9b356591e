#pragma once

#include <vector>

#include "agent/devices/discovery.h"

namespace ridgeline {

// Asks each declared engine what it reaches, and notes that on every device. Hardware that only an
// engine reaches becomes a further device, as does a remote server.
void AddEngines(const DiscoveryOptions& options, std::vector<LocalDevice>& devices);

// The device itself for an empty name. Unimplemented says why the engine does not run there.
absl::StatusOr<const LocalDevice*> ThroughEngine(const LocalDevice& local, const std::string& name);

}  // namespace ridgeline
