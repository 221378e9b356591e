#pragma once

#include <string>

#include "platform/machine/host_reading.h"

namespace ridgeline {

// The processes behind a running server's URL, if it is on this machine. Their load is the case's.
Runners ProcessesOfServer(const std::string& url);

}  // namespace ridgeline
