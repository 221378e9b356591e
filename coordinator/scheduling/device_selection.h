#pragma once

#include <string>
#include <vector>

#include "storage/agents.h"

namespace ridgeline {

using Devices = std::vector<storage::PlacedDevice>;

// The usable devices that pass the selector.
Devices SelectDevices(const v1::DeviceSelector& selector, const Devices& devices);

// Groups devices into targets, each of which runs every case once: a device alone or, under
// `each: class`, all that are alike in hardware and software.
std::vector<Devices> GroupIntoTargets(const v1::DeviceSelector& selector, const Devices& devices);

// Says what is connected, for someone whose selector matched too little.
std::string DescribeDevices(const Devices& devices);

}  // namespace ridgeline
