#pragma once

#include <optional>
#include <string>

#include "measure/work.h"

namespace ridgeline {

// A card's published peaks. They only ever check a measurement, and never stand in for one.
struct Datasheet {
  std::optional<double> flops_per_second;
  double bytes_per_second = 0;
};

// Nothing for a card that is not in the list.
std::optional<Datasheet> DatasheetFor(const std::string& device_name, Precision precision);

}  // namespace ridgeline
