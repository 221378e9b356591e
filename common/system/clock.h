#pragma once

#include <absl/time/time.h>

#include <optional>
#include <stop_token>
#include <string>

namespace ridgeline {

// Time, as code that tests must control reads it. Thread-safe.
class Clock {
 public:
  virtual ~Clock() = default;
  // For records. It can jump.
  virtual absl::Time Now() const = 0;
  // For deadlines: the time since some fixed moment.
  virtual absl::Duration Monotonic() const = 0;
  // Returns false, and early, if a stop is requested.
  virtual bool Sleep(absl::Duration duration, std::stop_token stop) = 0;
};

Clock& SystemClock();

// As "2026-01-31T09:05:00.250Z", so that text order is time order.
std::string FormatUtc(absl::Time time);

// The inverse of FormatUtc. Anything else gives the infinite past.
absl::Time ParseUtc(const std::string& text);

// Reads a length of time such as "90s", "1h30m" or "7d".
std::optional<absl::Duration> ParseSpan(std::string_view text);

}  // namespace ridgeline
