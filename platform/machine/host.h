#pragma once

#include <map>
#include <string>

#include "platform/machine/system_files.h"
#include "ridgeline/v1/types.pb.h"

namespace ridgeline {

std::string HostName();

// Another each time that the machine starts.
std::string BootId(const SystemFiles& files);

bool IsWsl2(const SystemFiles& files);

// "battery" or "mains". Nothing on a machine that reports no power supply, as most servers do.
std::optional<std::string> PowerSource(const SystemFiles& files);

v1::Host DescribeHost(const SystemFiles& files, const std::string& agent,
                      const std::map<std::string, std::string>& labels);

}  // namespace ridgeline
