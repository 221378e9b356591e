#pragma once

#include <string>
#include <vector>

#include "runner/gpt2/error.h"

namespace ridgeline {

// A YAML value with its place in the file, and with aliases expanded.
struct YamlNode {
  enum class Kind { kNull, kScalar, kList, kMap };

  Kind kind = Kind::kNull;
  int line = 1;
  std::string key;  // If it is a value in a map.
  int key_line = 1;
  std::string text;
  std::vector<YamlNode> children;
};

// A fault at a line of a sweep file. Thrown inside coordinator/sweep/, and caught by ParseSweep.
class LineError : public Error {
 public:
  template <typename... Parts>
  explicit LineError(int line, const Parts&... parts)
      : Error(Fault::kInvalid, line, ": ", parts...) {}
};

// Parses one document. Refuses repeated keys, nesting over 16 deep, and text that aliases expand to
// over 100,000 values or 4 MiB.
YamlNode ParseYaml(const std::string& text);

}  // namespace ridgeline
