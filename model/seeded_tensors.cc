#include <cmath>
#include <cstring>

#include "model/error.h"
#include "model/families/family.h"
#include "model/parallel.h"
#include "model/split_mix.h"
#include "model/tensor_source.h"

namespace ridgeline {
namespace {

class Seeded : public TensorSource {
 public:
  Seeded(Architecture model, uint64_t seed)
      : model_(std::move(model)), family_(FamilyNamed(model_.family)), seed_(seed) {}

  const Architecture& architecture() const override { return model_; }

  Encoding EncodingOf(const TensorId&) const override { return Encoding::kF32; }

  // Each number follows from the name of its tensor in a checkpoint, and from its place there.
  // Matrices keep their input's scale and no bias is zero, so that every operator shows in the
  // logits and a wrong kernel cannot hide.
  EncodedRows Read(const TensorId& id, int64_t first_row, int64_t rows) const override {
    const TensorSize size = SizeOf(model_, id);
    const Placement place = family_.place(model_, id).front();
    const float range =
        size.is_matrix ? std::sqrt(3.0F / static_cast<float>(size.columns)) : 0.125F;
    const float centre = size.is_matrix || id.is_bias ? 0 : 1;
    uint64_t seed = seed_;
    for (const char letter : place.name)
      seed = SplitMix(seed + static_cast<uint8_t>(letter)).Next();

    EncodedRows read{.bytes = std::vector<std::byte>(rows * size.columns * sizeof(float))};
    InParallel(rows, static_cast<double>(read.bytes.size()), [&](int64_t begin, int64_t end) {
      std::byte* next = &read.bytes[begin * size.columns * sizeof(float)];
      for (int64_t row = first_row + begin; row < first_row + end; ++row) {
        for (int64_t column = 0; column < size.columns; ++column, next += sizeof(float)) {
          const float value =
              centre +
              range * SplitMix(seed, place.IndexOf(row, column, size.columns)).NextSigned();
          std::memcpy(next, &value, sizeof value);
        }
      }
    });
    return read;
  }

 private:
  Architecture model_;
  const Family& family_;
  uint64_t seed_;
};

}  // namespace

std::unique_ptr<TensorSource> SeededTensors(const Architecture& model, uint64_t seed) {
  if (const auto problem = ProblemWith(model)) throw Error(Fault::kInvalid, *problem);
  return std::make_unique<Seeded>(model, seed);
}

}  // namespace ridgeline
