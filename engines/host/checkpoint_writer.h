#pragma once

#include <filesystem>

#include "model/tensor_source.h"

namespace ridgeline {

// Makes `folder` a checkpoint in fp32 with no tokenizer, as Transformers saves one. Throws Error,
// as for a model that it cannot describe exactly.
void WriteCheckpoint(const TensorSource& weights, const std::filesystem::path& folder);

}  // namespace ridgeline
