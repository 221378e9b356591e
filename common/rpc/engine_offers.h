#pragma once

#include <string>

#include "common/text/key_values.h"
#include "ridgeline/v1/types.pb.h"

namespace ridgeline {

// The back end of a server that was running before the agent, on hardware that it cannot see.
inline constexpr const char* kRemoteBackend = "remote";

// As results store it.
std::string EngineOf(const v1::Setup& setup);

// Whether the device lists the engine, usable or not.
bool Lists(const v1::Device& device, const std::string& engine);

// Empty if the engine runs there.
std::string WhyNotOn(const v1::Device& device, const std::string& engine);

// Null for Ridgeline's own, or one that the device does not list.
const v1::Engine* OfferOf(const v1::Device& device, const std::string& engine);

// Of those that the offer has, `chosen` and else the defaults that its owner has given.
KeyValues SettingsFor(const v1::Engine& offer, const KeyValues& chosen);

// Empty if the offer has a setting of that name, and it may take that value.
std::string WhyNotSettable(const v1::Engine& offer, const std::string& name,
                           const std::string& value);

// The usable cores of a CPU, less those that only share a physical one.
int PhysicalCoresOf(const v1::Device& device);

// The engines that run there, with commas between.
std::string UsableEngines(const v1::Device& device);

}  // namespace ridgeline
