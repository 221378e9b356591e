#include "runner/sdk/quantizer.h"

#include <algorithm>

#include "measure/formats.h"
#include "model/error.h"
#include "model/parallel.h"

#ifdef RIDGELINE_QUANTIZER
#include <ggml.h>
#endif

namespace ridgeline {
namespace {

// With ggml's own rounding, so that the blocks are those of llama-quantize.
void Encode([[maybe_unused]] Encoding encoding, [[maybe_unused]] std::span<const float> values,
            [[maybe_unused]] int64_t columns, [[maybe_unused]] std::byte* into) {
#ifdef RIDGELINE_QUANTIZER
  InParallel(std::ssize(values) / columns, 10.0 * std::ssize(values),
             [&](int64_t begin, int64_t end) {
               ggml_quantize_chunk(static_cast<ggml_type>(encoding), values.data(), into,
                                   begin * columns, end - begin, columns, nullptr);
             });
#else
  throw Error(Fault::kUnsupported, "this runner was built without ggml, and cannot quantize");
#endif
}

class Quantized : public TensorSource {
 public:
  Quantized(std::unique_ptr<TensorSource> exact, Recipe recipe)
      : exact_(std::move(exact)), recipe_(recipe) {}

  const Architecture& architecture() const override { return exact_->architecture(); }
  Encoding EncodingOf(const TensorId& id) const override {
    return EncodingIn(recipe_, architecture(), id);
  }

  EncodedRows Read(const TensorId& id, int64_t first_row, int64_t rows) const override {
    constexpr int64_t kNumbersAtOnce = 1 << 22;
    const int64_t columns = SizeOf(architecture(), id).columns;
    const int64_t at_once = std::max<int64_t>(kNumbersAtOnce / columns, 1);
    EncodedRows read{EncodingOf(id)};
    read.bytes.resize(EncodedBytes(read.encoding, rows * columns));
    for (int64_t done = 0; done < rows; done += at_once) {
      Encode(read.encoding,
             ReadFloats(*exact_, id, first_row + done, std::min(at_once, rows - done)), columns,
             &read.bytes[EncodedBytes(read.encoding, done * columns)]);
    }
    return read;
  }

 private:
  std::unique_ptr<TensorSource> exact_;
  Recipe recipe_;
};

}  // namespace

std::unique_ptr<TensorSource> InPrecision(std::unique_ptr<TensorSource> weights,
                                          Precision precision) {
  const std::optional<Recipe> recipe = RecipeOf(precision);
  if (!recipe || weights->precision() == Name(precision)) return weights;
  if (const int64_t width = weights->architecture().width; width % kGroupNumbers != 0) {
    throw Error(Fault::kUnsupported, Name(precision), " needs a width that is a multiple of ",
                kGroupNumbers, ", and this model's is ", width);
  }
  return std::make_unique<Quantized>(std::move(weights), *recipe);
}

protocol::Loaded FindBlocks(const TensorSource& weights) {
  const auto encoding_of = [&](const TensorId& id) { return weights.EncodingOf(id); };
  protocol::Loaded loaded{.blocks = BlocksText(weights.architecture(), encoding_of)};
  for (const auto& [op, bytes] : MeanBytesPerWeight(weights.architecture(), encoding_of))
    loaded.conditions[BytesPerWeightCondition(op)] = bytes;
  return loaded;
}

}  // namespace ridgeline
