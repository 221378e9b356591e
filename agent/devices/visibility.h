#pragma once

#include <vector>

#include "platform/machine/gpu.h"

namespace ridgeline {

// Whether CUDA_VISIBLE_DEVICES, for NVIDIA, or ROCR_VISIBLE_DEVICES and HIP_VISIBLE_DEVICES, for
// AMD, are set at all.
bool IsVisibilityLimited(const Gpu& gpu);

// Whether they leave the GPU to this process. Indices count its vendor's cards among `all`, in PCI
// order, and of AMD's only those that can be opened. A card's name shows its MIG instances too.
bool IsVisible(const SystemFiles& files, const Gpu& gpu, const std::vector<Gpu>& all);

}  // namespace ridgeline
