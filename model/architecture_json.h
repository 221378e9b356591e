#pragma once

#include <string>
#include <string_view>

#include "model/architecture.h"

// An architecture's traits are its fields after the sizes and the family. Their text is a JSON
// object of those that are not at their default, so a new trait changes no existing text.
namespace ridgeline {

// Empty if all are at their default.
std::string TraitsText(const Architecture& model);

// Throws Error for a trait that this release does not know, or a value of the wrong type.
void ReadTraits(std::string_view text, Architecture& model);

}  // namespace ridgeline
