#pragma once

#include <absl/status/status.h>

#include <functional>
#include <iosfwd>
#include <string>

namespace ridgeline {

// Has `write` fill a file, which takes the name only if all of it succeeds. "-" is standard output.
// It never replaces a database.
absl::Status WriteOutput(const std::string& file,
                         const std::function<absl::Status(std::ostream&)>& write);

}  // namespace ridgeline
