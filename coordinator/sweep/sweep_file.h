#pragma once

#include <absl/status/statusor.h>

#include <functional>
#include <span>
#include <string>

#include "ridgeline/v1/types.pb.h"

namespace ridgeline {

inline constexpr int64_t kMaxCases = 10'000;
// A round of more would last far longer than a shared machine keeps its speed.
inline constexpr size_t kMostSetupsInTurns = 64;

// Those that `measure.stop_above` takes.
std::span<const std::string_view> StoppingColumns();

// Gives the value of the column `prompts` for a path that a sweep writes, or why there is none.
using PromptsLabeler = std::function<absl::StatusOr<std::string>(const std::string& path)>;

// Checks a sweep file and expands it into cases, with those of one setup side by side.
// InvalidArgument: the message starts with the file's name and the line.
absl::StatusOr<v1::Plan> ParseSweep(const std::string& bytes, const std::string& file_name,
                                    const PromptsLabeler& label_of = nullptr);

}  // namespace ridgeline
