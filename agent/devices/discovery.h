#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "agent/devices/system_files.h"
#include "ridgeline/v1/types.pb.h"

namespace ridgeline {

// A device of this machine, and the program that runs cases on it.
struct LocalDevice {
  v1::Device device;
  std::filesystem::path runner;
};

// Finds the hardware and asks each runner in `runner_folder` what it can do there. Hardware that no
// runner can use is listed too, with the reason.
std::vector<LocalDevice> DiscoverDevices(const SystemFiles& files, const std::string& agent,
                                         const std::filesystem::path& runner_folder);

}  // namespace ridgeline
