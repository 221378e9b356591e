#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace ridgeline {

// Reads /proc, /sys and /etc below a root, which tests point at a tree of their own. Paths are
// absolute, as on a real machine. A file that is missing, unreadable or empty gives nothing.
class SystemFiles {
 public:
  explicit SystemFiles(std::string root = "") : root_(std::move(root)) {}

  std::string Bytes(const std::string& path) const;
  // Without white space around it.
  std::optional<std::string> Text(const std::string& path) const;
  std::optional<int64_t> Integer(const std::string& path) const;

  // Written as "0x1002".
  std::optional<int64_t> Hexadecimal(const std::string& path) const;

  // From the first line that is `key`, then white space, ":" or "=", then the value.
  std::optional<std::string> Field(const std::string& path, std::string_view key) const;
  // The number that such a value starts with.
  std::optional<int64_t> IntegerField(const std::string& path, std::string_view key) const;

  // The paths in `folder` whose names start with `prefix`, sorted.
  std::vector<std::string> List(const std::string& folder, std::string_view prefix = "") const;

  // Replaces the text of a file that exists. Gives the errno, or 0.
  int Write(const std::string& path, std::string_view text) const;
  bool Exists(const std::string& path) const;

  // The last part of a symbolic link's target. Empty for anything else.
  std::string LinkName(const std::string& path) const;

  // The errno of opening a device to read and write, or 0.
  int OpenError(const std::string& path) const;

  // Changes if the file is replaced, or with its owner, its mode or a regular file's content.
  std::string Stamp(const std::string& path) const;

 private:
  std::string root_;
};

// The number that `text` starts with.
std::optional<int64_t> LeadingInteger(const std::optional<std::string>& text);

}  // namespace ridgeline
