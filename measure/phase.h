#pragma once

#include <algorithm>
#include <array>
#include <string_view>

#include "model/names.h"

namespace ridgeline {

enum class Phase { kForward, kPrefill, kDecode, kGenerate, kServe, kTrain };

// What sets a phase apart. Code asks for these, and names a phase only to run it.
struct PhaseTraits {
  std::string_view name;
  bool uses_cache = false;  // Otherwise it takes whole sequences, and gives every position logits.
  bool makes_tokens = false;  // It has `new_tokens`, and its rate is of those.
  bool times_steps = false;   // Its `latency_s` is the mean step, and its prompt is not timed.
  bool takes_turns = true;    // Its runs are short, and alike.
  bool needs_server = false;  // Its samples are requests, and its rate is counted.
};

// In the order of the enumerators.
inline constexpr std::array<PhaseTraits, 6> kPhases = {
    {{.name = "forward"},
     {.name = "prefill", .uses_cache = true},
     {.name = "decode", .uses_cache = true, .makes_tokens = true, .times_steps = true},
     {.name = "generate", .uses_cache = true, .makes_tokens = true},
     {.name = "serve",
      .uses_cache = true,
      .makes_tokens = true,
      .takes_turns = false,
      .needs_server = true},
     {.name = "train"}}};

inline constexpr auto kPhaseNames = [] {
  std::array<std::string_view, kPhases.size()> names;
  std::ranges::transform(kPhases, names.begin(), &PhaseTraits::name);
  return names;
}();

constexpr const PhaseTraits& TraitsOf(Phase phase) {
  return kPhases.at(static_cast<size_t>(phase));
}

// Any other word, as in an imported row, has the defaults.
constexpr PhaseTraits TraitsOfPhase(std::string_view name) {
  const auto* const found = std::ranges::find(kPhases, name, &PhaseTraits::name);
  return found != kPhases.end() ? *found : PhaseTraits();
}

inline std::string_view Name(Phase phase) { return TraitsOf(phase).name; }

// Throws Error for an unknown word.
inline Phase ParsePhase(std::string_view name) {
  return ParseName<Phase>(kPhaseNames, name, "phase");
}

}  // namespace ridgeline
