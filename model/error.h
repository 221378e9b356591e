#pragma once

#include <sstream>
#include <stdexcept>
#include <string>

namespace ridgeline {

// Why an operation failed, chosen by what the caller should do about it.
enum class Fault {
  kInvalid,      // Fix the input.
  kUnsupported,  // This device or engine cannot do it; the case is skipped.
  kOutOfMemory,
  kInternal,
  kEngineLost,  // The engine or its device is in an unknown state; only a new process can go on.
};

// Joins values as `operator<<` prints them.
template <typename... Parts>
std::string Concat(const Parts&... parts) {
  std::ostringstream text;
  (text << ... << parts);
  return text.str();
}

// Code under runner/ throws this instead of returning absl::Status, so that it builds on a machine
// that has only an engine. Callers catch it at their edge.
class Error : public std::runtime_error {
 public:
  template <typename... Parts>
  explicit Error(Fault fault, const Parts&... parts)
      : std::runtime_error(Concat(parts...)), fault_(fault) {}

  Fault fault() const { return fault_; }

 private:
  Fault fault_;
};

}  // namespace ridgeline
