#pragma once

#include "model/checkpoint.h"
#include "model/formats/gguf.h"

namespace ridgeline {

// As ReadConfig. GGUF names its keys alike in every family, and tells biases, experts and a tied
// head by which tensors it has.
Config ReadGgufConfig(const std::filesystem::path& file, const Gguf& gguf);

}  // namespace ridgeline
