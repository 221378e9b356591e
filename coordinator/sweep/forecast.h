#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "ridgeline/v1/types.pb.h"

namespace ridgeline {

// For each model that is sure to fail, why. Nothing is downloaded. With `sweep_folder`, the agent
// is taken to be this machine's, so its checkpoints and the Hub's cache are read too.
std::vector<std::string> ForeseenFailures(const v1::Plan& plan,
                                          const std::optional<std::filesystem::path>& sweep_folder);

}  // namespace ridgeline
