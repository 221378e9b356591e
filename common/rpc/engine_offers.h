#pragma once

#include <string>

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

// The engines that run there, with commas between.
std::string UsableEngines(const v1::Device& device);

}  // namespace ridgeline
