#pragma once

#include <string>

#include "agent/devices/discovery.h"

// For a person: a heading, and a line for each fact.
namespace ridgeline {

std::string HostText(const v1::Host& host);
std::string DeviceText(const LocalDevice& local);

}  // namespace ridgeline
