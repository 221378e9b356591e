#pragma once

#include <functional>

#include "measure/work.h"

namespace ridgeline {

struct ProductSize {
  int64_t rows;
  int64_t in;
  int64_t out;
};

// Each call of the result multiplies the same random operands again. Its weights are packed once.
using RepeatedProduct = std::function<void()>;

// By Ridgeline's own kernels.
RepeatedProduct PanelProduct(Precision precision, const ProductSize& size);

// In a precision's floats or, for `int8`, in bytes with one sum over all inputs.
RepeatedProduct OneDnnProduct(Precision precision, const ProductSize& size);

}  // namespace ridgeline
