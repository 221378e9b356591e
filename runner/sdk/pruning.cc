#include "runner/sdk/pruning.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "measure/sparsity.h"
#include "model/parallel.h"

namespace ridgeline {
namespace {

class PrunedTensors : public TensorSource {
 public:
  PrunedTensors(std::unique_ptr<TensorSource> dense, const std::string& sparsity)
      : dense_(std::move(dense)), zeros_(ZerosIn(sparsity)), in_fours_(sparsity == kTwoOfFour) {}

  const Architecture& architecture() const override { return dense_->architecture(); }
  Encoding EncodingOf(const TensorId& id) const override {
    return Prunes(id) ? Encoding::kF32 : dense_->EncodingOf(id);
  }

  EncodedRows Read(const TensorId& id, int64_t first_row, int64_t rows) const override {
    if (!Prunes(id)) return dense_->Read(id, first_row, rows);
    const int64_t columns = SizeOf(architecture(), id).columns;
    const int64_t size = in_fours_ ? 4 : columns;
    if (columns % size != 0)
      throw Error(Fault::kUnsupported, "2:4 needs widths that are multiples of 4, and one is ",
                  columns);
    std::vector<float> values = ReadFloats(*dense_, id, first_row, rows);
    InParallel(
        std::ssize(values) / size, 20.0 * std::ssize(values), [&](int64_t begin, int64_t end) {
          std::vector<int32_t> order(size);
          const auto kept = order.begin() + std::llround(zeros_ * size);
          for (float* group = &values[begin * size]; begin < end; ++begin, group += size) {
            std::iota(order.begin(), order.end(), 0);
            std::ranges::nth_element(order, kept, {},
                                     [&](int32_t i) { return std::pair(std::abs(group[i]), i); });
            std::for_each(order.begin(), kept, [&](int32_t i) { group[i] = 0; });
          }
        });
    const std::span bytes = std::as_bytes(std::span(values));
    return {Encoding::kF32, {bytes.begin(), bytes.end()}};
  }

 private:
  static bool Prunes(const TensorId& id) { return IsPruned(id.part) && !id.is_bias; }

  std::unique_ptr<TensorSource> dense_;
  double zeros_;
  bool in_fours_;
};

}  // namespace

std::unique_ptr<TensorSource> Pruned(std::unique_ptr<TensorSource> weights,
                                     const std::string& sparsity) {
  if (sparsity.empty()) return weights;
  return std::make_unique<PrunedTensors>(std::move(weights), sparsity);
}

}  // namespace ridgeline
