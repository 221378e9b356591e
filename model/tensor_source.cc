#include "model/tensor_source.h"

#include <algorithm>

namespace ridgeline {
namespace {

// In parts, so that a large tensor is never held twice.
void AppendFloats(const TensorSource& source, const TensorId& id, int64_t first_row, int64_t rows,
                  std::vector<float>& values) {
  constexpr int64_t kNumbersAtOnce = 1 << 22;
  const int64_t columns = SizeOf(source.architecture(), id).columns;
  const int64_t at_once = std::max<int64_t>(kNumbersAtOnce / columns, 1);
  for (int64_t done = 0; done < rows; done += at_once) {
    const int64_t count = std::min(at_once, rows - done);
    const EncodedRows part = source.Read(id, first_row + done, count);
    values.resize(values.size() + count * columns);
    Decode(part.encoding, part.bytes, std::span(values).last(count * columns));
  }
}

}  // namespace

std::vector<float> ReadFloats(const TensorSource& source, const TensorId& id, int64_t first_row,
                              int64_t rows) {
  std::vector<float> values;
  values.reserve(rows * SizeOf(source.architecture(), id).columns);
  AppendFloats(source, id, first_row, rows, values);
  return values;
}

std::vector<float> ReadFloats(const TensorSource& source, const std::vector<TensorId>& ids) {
  int64_t numbers = 0;
  for (const TensorId& id : ids) numbers += SizeOf(source.architecture(), id).numbers();
  std::vector<float> values;
  values.reserve(numbers);
  for (const TensorId& id : ids)
    AppendFloats(source, id, 0, SizeOf(source.architecture(), id).rows, values);
  return values;
}

}  // namespace ridgeline
