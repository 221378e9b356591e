#pragma once

#include <filesystem>
#include <memory>

#include "model/tensor_source.h"

namespace ridgeline {

// As OpenCheckpoint, for a GGUF file. A tensor that the model has no place for is refused.
std::unique_ptr<TensorSource> OpenGguf(const std::filesystem::path& file);

}  // namespace ridgeline
