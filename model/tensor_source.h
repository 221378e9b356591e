#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <vector>

#include "model/architecture.h"
#include "model/formats/encodings.h"
#include "model/tensors.h"

namespace ridgeline {

// Whole rows of a tensor, one after the other, in the encoding that their source keeps.
struct EncodedRows {
  Encoding encoding = Encoding::kF32;
  std::vector<std::byte> bytes;
};

// A model's numbers, a part of one tensor at a time, so that nothing holds a whole model in fp32.
class TensorSource {
 public:
  virtual ~TensorSource() = default;
  virtual const Architecture& architecture() const = 0;
  // The precision that its file was saved in, as sweeps spell it. Empty if it has no such name.
  virtual std::string precision() const { return ""; }

  // `id` is one that ForEachTensor visits. These throw Error.
  virtual Encoding EncodingOf(const TensorId& id) const = 0;
  virtual EncodedRows Read(const TensorId& id, int64_t first_row, int64_t rows) const = 0;
};

// These decode: some rows, or whole tensors with the rows of each after those of the last.
std::vector<float> ReadFloats(const TensorSource& source, const TensorId& id, int64_t first_row,
                              int64_t rows);
std::vector<float> ReadFloats(const TensorSource& source, const std::vector<TensorId>& ids);

// Seeded weights that are the same on every machine. Model digests stand for these exact values.
// Throws Error for an unknown family, or an architecture that no model can have.
std::unique_ptr<TensorSource> SeededTensors(const Architecture& model, uint64_t seed);

}  // namespace ridgeline
