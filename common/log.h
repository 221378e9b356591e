#pragma once

#include <absl/strings/str_cat.h>

#include <string_view>

namespace ridgeline {

enum class Severity { kInfo, kWarning };

// Drops less severe lines. The default keeps all.
void SetLogThreshold(Severity severity);

// Writes one line to stderr, with the time. Thread-safe.
void LogLine(Severity severity, std::string_view message);

template <typename... Parts>
void LogInfo(const Parts&... parts) {
  LogLine(Severity::kInfo, absl::StrCat(parts...));
}

template <typename... Parts>
void LogWarning(const Parts&... parts) {
  LogLine(Severity::kWarning, absl::StrCat(parts...));
}

}  // namespace ridgeline
