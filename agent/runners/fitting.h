#pragma once

#include <optional>
#include <span>
#include <vector>

#include "agent/runners/execution.h"

namespace ridgeline {

// For rows whose lease had set-ups that could not be on the device beside theirs.
inline constexpr const char* kApartFlag = "apart";

// Skips the cases that cannot fit even alone, and notes what each set-up needs. Returns the bytes
// that all may share, if that is known.
std::optional<double> SkipWhatCannotFit(const Execution& execution, std::span<LeasedSetup> setups);

// Set-ups whose runners live at the same time.
struct SetupGroup {
  std::vector<LeasedSetup*> setups;
  double spare_bytes = 0;  // For the probes' own runner.
};

// Puts each set-up that has cases in the first group with room. A stopped runner keeps its memory.
std::vector<SetupGroup> GroupsThatFit(std::span<LeasedSetup> setups,
                                      std::optional<double> available_bytes,
                                      bool is_exclusive = false);

}  // namespace ridgeline
