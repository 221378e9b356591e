#pragma once

#include <string>
#include <vector>

#include "common/text/line_error.h"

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

// Parses one document. Refuses repeated keys, nesting over 16 deep, and text that aliases expand to
// over 100,000 values or 4 MiB.
YamlNode ParseYaml(const std::string& text);

}  // namespace ridgeline
