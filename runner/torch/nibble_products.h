#pragma once

#include <map>

#include "runner/torch/operators.h"

namespace ridgeline {

// ATen's product with 4-bit weights reads them anew for every 16 rows, and indexes its result in 32
// bits. From this many rows on, the weights are widened to bf16 and go through the dense product.
inline constexpr int64_t kRowsToDequantize = 512;

// A matrix in 4 bits. A weight is (its nibble − 8) × its group's scale + its group's offset.
struct NibbleMatrix {
  static constexpr int64_t kRowsAtOnce = 64;

  // All zero. One of 8 bits is two matrices: the high nibbles and, `padded_rows` below, the low.
  NibbleMatrix(int64_t rows, int64_t in, bool is_wide, at::Device device = at::kCPU);

  int64_t rows;
  int64_t padded_rows;
  bool is_wide;
  at::Tensor pairs;   // [rows, in / 2], with the first in the high half of each byte.
  at::Tensor scales;  // [groups, rows, 2], with the offsets.
};

// Puts such matrices on one device.
class NibbleProducts {
 public:
  explicit NibbleProducts(at::Device device) : device_(device) {}

  // With its `product`, `out` and `packed_bytes`.
  Linear For(const NibbleMatrix& matrix);

 private:
  at::Tensor Pack(const at::Tensor& pairs) const;
  at::Tensor OrderFor(int64_t in);

  at::Device device_;
  std::map<int64_t, at::Tensor> orders_;  // By the count of inputs.
};

}  // namespace ridgeline
