#pragma once

#include <cstddef>
#include <cstdint>
#include <string>

#include "tests/support/files.h"

namespace ridgeline {

// Each target defines this. A reader may refuse its input in the way that its header describes. Any
// other exception, a crash, a hang and a huge allocation are findings.
void Fuzz(const std::string& input);

// For readers that take files.
inline const TempFolder& ScratchFolder() {
  static const TempFolder folder;
  return folder;
}

}  // namespace ridgeline
