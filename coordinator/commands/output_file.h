#pragma once

#include <absl/status/status.h>

#include <functional>
#include <iosfwd>
#include <string>

namespace ridgeline {

// Writes through the stream or the path, which are of one empty file.
using FileFiller = std::function<absl::Status(std::ostream& out, const std::string& path)>;

// Has `fill` write a file, which takes the name only if all of it succeeds.
absl::Status WriteWhole(const std::string& file, const FileFiller& fill);

// The same for --output, where "-" is stdout. It follows links, and never replaces a database.
absl::Status WriteOutput(const std::string& name,
                         const std::function<absl::Status(std::ostream&)>& write);

}  // namespace ridgeline
