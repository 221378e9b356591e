#pragma once

#include <optional>
#include <string>

#include "platform/machine/gpu.h"
#include "platform/machine/system_files.h"

namespace ridgeline {

// The cause and the remedy, for a GPU that `backend` does not offer. `runner_problem` is what that
// back end's runner said, which may be nothing; it is absent if no runner has the back end.
std::string WhyNotOffered(const SystemFiles& files, const Gpu& gpu, const std::string& backend,
                          const std::optional<std::string>& runner_problem);

// The same, for one that it offers and that then failed its check with `failure`.
std::string WhyCheckFailed(const Gpu& gpu, const std::string& backend, const std::string& failure);

}  // namespace ridgeline
