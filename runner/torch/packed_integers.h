#pragma once

#include "runner/torch/operators.h"

namespace ridgeline {

// Holds GGUF's blocks for ATen's product of bf16 activations with 4-bit weights, which has a bf16
// scale and offset for each 32. Blocks of 4 bits keep their integers. Wider ones become 8 bits,
// which Q8_0's are already, as two matrices of 4.
Packer IntegerPacker(at::Device device);

}  // namespace ridgeline
