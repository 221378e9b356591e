#pragma once

#include <absl/status/statusor.h>

#include <string>

#include "coordinator/analysis/prices.h"

namespace ridgeline {

// InvalidArgument names the file and the line.
absl::StatusOr<Prices> ReadPrices(const std::string& path);

}  // namespace ridgeline
