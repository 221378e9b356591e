#pragma once

#include <filesystem>
#include <memory>

#include "model/families/family.h"
#include "model/tensor_source.h"

namespace ridgeline {

// As OpenCheckpoint, for a GGUF file. A tensor that the model has no place for is refused.
std::unique_ptr<TensorSource> OpenGguf(const std::filesystem::path& file);

Placement PlaceInGguf(const Architecture& model, const TensorId& id);

// Where the file keeps a row of the tensor. It stays within its head.
int64_t RowInGguf(const Architecture& model, const TensorId& id, int64_t row);

}  // namespace ridgeline
