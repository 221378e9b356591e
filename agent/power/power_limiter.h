#pragma once

#include <filesystem>

#include "agent/power/power_settings.h"

namespace ridgeline {

struct PowerOptions {
  bool allowed = false;
  // Holds a device's own limit for as long as it is lowered, so that a crash does not lose it.
  std::filesystem::path journal_folder;
  PowerDrivers drivers;
};

// Lowers one device's power limit, and puts its own back on destruction.
class PowerLimiter {
 public:
  // Unimplemented says why the device's limit may not be set to `watts`.
  static absl::Status Check(const PowerOptions& options, const LocalDevice& device, int64_t watts);

  // Both must outlive it.
  PowerLimiter(const PowerOptions& options, const LocalDevice& device)
      : options_(options), device_(device) {}
  PowerLimiter(const PowerLimiter&) = delete;
  ~PowerLimiter();

  // `watts` has passed Check, or is 0 for the device's own. Gives whether that was a change.
  absl::StatusOr<bool> Set(int64_t watts);

 private:
  const PowerOptions& options_;
  const LocalDevice& device_;
  std::optional<PowerRange> own_;  // Once the journal has it.
  int64_t watts_ = 0;              // −1 after a write has failed.
};

// Restores limits that a crashed agent left lowered. What cannot be is kept for the next try.
absl::Status RestorePowerLimits(const PowerOptions& options);

}  // namespace ridgeline
