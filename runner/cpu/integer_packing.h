#pragma once

#include <cstdint>

#include "model/tensor_source.h"
#include "runner/cpu/integer_products.h"

namespace ridgeline::cpu {

int64_t IntegerPanelBytes(Encoding encoding, int64_t in);

// The outputs that the panels have. For a gated matrix, that is whole stretches.
int64_t PackedOutputs(int64_t outputs, bool gated);

// Lays quantized rows out as integer_products.h says. `into` holds zeros. If `gated`, the first
// half of the rows are the gates of the second.
void PackIntegers(const EncodedRows& rows, int64_t in, bool gated, char* into);

}  // namespace ridgeline::cpu
