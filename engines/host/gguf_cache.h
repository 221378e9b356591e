#pragma once

#include <filesystem>

#include "measure/work.h"
#include "model/tensor_source.h"

namespace ridgeline {

// Puts what WriteGguf would write at `file`, whose name must stand for its content. It is a link
// into a cache of bounded size, and so stays whole if the cache drops it. Throws Error.
void ProvideGguf(const TensorSource& weights, Precision precision,
                 const std::filesystem::path& file);

}  // namespace ridgeline
