#pragma once

#include <algorithm>
#include <span>
#include <string_view>

#include "model/error.h"

namespace ridgeline {

// The enumerator at the index of `name`. Throws an Error that calls it `what`.
template <typename Enum>
Enum ParseName(std::span<const std::string_view> names, std::string_view name,
               std::string_view what) {
  const auto found = std::ranges::find(names, name);
  if (found == names.end()) throw Error(Fault::kInvalid, "unknown ", what, " '", name, "'");
  return static_cast<Enum>(found - names.begin());
}

}  // namespace ridgeline
