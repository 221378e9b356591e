#pragma once

#include <span>

#include "model/ledger.h"

namespace ridgeline {

// A much-used model of a family that Ridgeline does not run itself.
struct PublishedShape {
  std::string_view name;
  std::string_view precision;   // Its maker's.
  Ledger ledger;                // In bf16, without any block that only drafts.
  double draft_parameters = 0;  // Of that block, which some files hold.
};

std::span<const PublishedShape> PublishedShapes();

// In any letter case. Null if there is none.
const PublishedShape* FindPublishedShape(std::string_view name);

// The one that llama-bench would describe so. It may shorten the architecture's name.
const PublishedShape* FindPublishedShape(std::string_view architecture, double parameters,
                                         double tolerance);

}  // namespace ridgeline
