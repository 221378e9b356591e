#pragma once

#include <absl/status/status.h>
#include <absl/time/time.h>

#include <string>
#include <vector>

#include "storage/agents.h"

namespace ridgeline {

using Devices = std::vector<storage::PlacedDevice>;

// Whether the health workload takes it: it is hardware that its agent sees.
bool HasHealth(const v1::Device& device);

// The devices that pass the plan's selector, and on which any of its engines runs.
Devices SelectDevices(const v1::Plan& plan, const Devices& devices);

// Refuses an engine that no agent has, or that runs on none of the devices that pass the selector,
// and a setting that no owner has listed.
absl::Status CheckEngines(const v1::Plan& plan, const Devices& connected);

// Groups devices into targets, each of which runs every case once: a device alone or, under
// `each: class`, all that are alike in hardware and software.
std::vector<Devices> GroupIntoTargets(const v1::Plan& plan, const Devices& devices);

// A note for each known device that fits the selector and cannot take part, so that a broken
// driver never looks like success. Left out are a back end that never worked on hardware that is
// selected through another, and agents last heard before `absent_since`.
std::vector<std::string> DescribeLeftOut(const v1::Plan& plan,
                                         const std::vector<storage::KnownDevice>& known,
                                         const Devices& connected, absl::Time absent_since);

// Says what is connected, for someone whose selector matched too little.
std::string DescribeDevices(const Devices& devices);

}  // namespace ridgeline
