#pragma once

#include <string>

namespace ridgeline {

// What a device's name says, without what a driver adds to it.
struct ChipName {
  std::string model;   // "radeon 8060s" for "AMD Radeon(TM) 8060S Graphics (RADV GFX1151)".
  std::string target;  // "gfx1151" there. Empty if the name has none.

  // Whether many unlike GPUs go by it.
  bool is_generic() const { return model == "radeon"; }
};

ChipName ChipNameOf(const std::string& device_name);

}  // namespace ridgeline
