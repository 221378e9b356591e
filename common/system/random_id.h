#pragma once

#include <string>

namespace ridgeline {

// 128 unguessable bits, in hexadecimal.
std::string RandomId();

}  // namespace ridgeline
