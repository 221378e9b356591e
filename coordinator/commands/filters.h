#pragma once

#include <absl/status/statusor.h>

#include "common/system/clock.h"
#include "coordinator/analysis/pins.h"
#include "coordinator/commands/commands.h"
#include "ridgeline/v1/client.pb.h"

namespace ridgeline {

// Splits lists at commas, and turns other spellings of a model, precision or time into the stored
// one. `now` is what a time such as "2h" counts back from.
absl::StatusOr<v1::ResultFilter> BuildFilter(const FilterFlags& flags,
                                             absl::Time now = SystemClock().Now());

// Reads a sweep, or `column=value` pairs among which `sweep=` and `tag=KEY=VALUE` may stand.
absl::StatusOr<FilterFlags> ParseSelection(const std::string& text);

// What --relative-to selects. Nothing if it is empty.
absl::StatusOr<std::optional<Pins>> FetchPins(const ResultSource& source,
                                              const std::string& relative_to);

// InvalidArgument, with the nearest spelling, unless the `results` view has the column.
absl::Status CheckColumn(const std::string& name);

}  // namespace ridgeline
