#pragma once

#include <string>

#include "model/error.h"

namespace ridgeline {

// The message of the Error that `call` throws.
template <typename Call>
std::string ErrorFrom(const Call& call) {
  try {
    call();
  } catch (const Error& error) {
    return error.what();
  }
  return "(nothing was thrown)";
}

}  // namespace ridgeline
