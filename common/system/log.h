#pragma once

#include <absl/strings/str_cat.h>

#include <cstdint>
#include <string>
#include <utility>
#include <variant>
#include <vector>

namespace ridgeline {

enum class Severity { kInfo, kWarning, kError };
enum class LogFormat { kText, kJson };

// Drops less severe lines. The default keeps all.
void SetLogThreshold(Severity severity);
void SetLogFormat(LogFormat format);
LogFormat CurrentLogFormat();

// A part of a message that a JSON line also has under a key of its own.
struct Field {
  std::string_view key;
  std::variant<int64_t, std::string> value;
};

class LogLine {
 public:
  void Add(const absl::AlphaNum& part) { absl::StrAppend(&message_, part); }
  void Add(const Field& field);
  // To stderr, with the time. Thread-safe.
  void Write(Severity severity) const;

 private:
  friend class HeldLog;

  std::string message_;
  std::vector<Field> fields_;
};

// While it lives, this thread's lines wait until it is known whether what they say has happened.
class HeldLog {
 public:
  HeldLog();
  HeldLog(const HeldLog&) = delete;
  ~HeldLog();

  // The lines will be written as warnings that start with "failed", and end with this cause.
  void Retract(std::string cause) { cause_ = std::move(cause); }

 private:
  friend class LogLine;

  std::vector<std::pair<Severity, LogLine>> lines_;
  std::string cause_;
};

template <typename... Parts>
void Log(Severity severity, const Parts&... parts) {
  LogLine line;
  (line.Add(parts), ...);
  line.Write(severity);
}

template <typename... Parts>
void LogInfo(const Parts&... parts) {
  Log(Severity::kInfo, parts...);
}

template <typename... Parts>
void LogWarning(const Parts&... parts) {
  Log(Severity::kWarning, parts...);
}

}  // namespace ridgeline
