#pragma once

#include <absl/status/statusor.h>

#include <string>
#include <vector>

#include "engines/support/declaration.h"

namespace ridgeline {

// None if `path` is empty. InvalidArgument names the file and the line.
absl::StatusOr<std::vector<EngineDeclaration>> ReadEnginesFile(const std::string& path);

}  // namespace ridgeline
