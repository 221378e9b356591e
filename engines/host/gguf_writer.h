#pragma once

#include <filesystem>

#include "measure/work.h"
#include "model/tensor_source.h"

namespace ridgeline {

// For one of GGUF's precisions, `weights` must be in it already. The vocabulary is of placeholders,
// so the file takes only token ids. Throws Error, as for a model that GGUF cannot describe.
void WriteGguf(const TensorSource& weights, Precision precision, const std::filesystem::path& file);

}  // namespace ridgeline
