#pragma once

#include <ATen/core/Tensor.h>

#include "runner/cpu/kernels.h"

namespace ridgeline::cpu {

// Lays an fp32 matrix of [in, out], possibly transposed, out as panels: [panels, bytes of one].
at::Tensor Pack(const at::Tensor& weight, Packing packing);

}  // namespace ridgeline::cpu
