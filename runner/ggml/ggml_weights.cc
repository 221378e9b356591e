#include "runner/ggml/ggml_weights.h"

#include <algorithm>
#include <map>

#include "model/error.h"

namespace ridgeline {
namespace {

// Near-equal sizes of at most `most` that add up to `total`. All but the last are multiples of 64
// where possible, since ggml has faster kernels for those.
std::vector<int64_t> Cut(int64_t total, int64_t most) {
  constexpr int64_t kAlignment = 64;
  if (total <= most) return {total};
  const int64_t unit = most >= kAlignment ? kAlignment : 1;
  const int64_t limit = std::max<int64_t>(most / unit * unit, 1);
  const int64_t count = (total + limit - 1) / limit;
  const int64_t size = ((total + count - 1) / count + unit - 1) / unit * unit;
  std::vector<int64_t> sizes;
  for (int64_t left = total; left > 0; left -= size) sizes.push_back(std::min(left, size));
  return sizes;
}

// Declares tensors now, and fills them once they have memory, reading each weight once.
class Loader {
 public:
  Loader(const Weights& weights, ggml_type type, int64_t max_bytes, TensorStore& store)
      : weights_(weights),
        dims_(TensorsOf(weights.config())),
        type_(type),
        max_bytes_(max_bytes),
        store_(store) {}

  GgmlWeights::Norm Norm(const std::string& name) {
    return {Vector(name + ".weight"), Vector(name + ".bias")};
  }

  GgmlWeights::Linear Linear(const std::string& name) {
    const int64_t in = dims_.at(name + ".weight")[0];
    const int64_t out = dims_.at(name + ".weight")[1];
    GgmlWeights::Linear linear{.bias = Vector(name + ".bias")};
    int64_t first = 0;
    for (const int64_t rows : Cut(out, MostNumbers(type_) / in)) {
      linear.matrix.push_back(Piece(name + ".weight", type_, in, rows, {first, 1, out}));
      first += rows;
    }
    return linear;
  }

  Pieces Table(const std::string& name, ggml_type type) {
    const int64_t entries = dims_.at(name)[0];
    const int64_t width = dims_.at(name)[1];
    Pieces pieces;
    int64_t first = 0;
    for (const int64_t features : Cut(width, MostNumbers(type) / entries)) {
      pieces.push_back(Piece(name, type, features, entries, {first, width, 1}));
      first += features;
    }
    return pieces;
  }

  Pieces Head(const std::string& name, const std::vector<int64_t>& sizes) {
    const int64_t width = dims_.at(name)[1];
    Pieces pieces;
    int64_t first = 0;
    for (const int64_t tokens : sizes) {
      pieces.push_back(Piece(name, type_, width, tokens, {first * width, width, 1}));
      first += tokens;
    }
    return pieces;
  }

  void Fill() const {
    for (const auto& [name, parts] : parts_) {
      const std::vector<float> values = weights_.Read(name);
      for (const auto& [tensor, from] : parts) {
        std::vector<float> piece(ggml_nelements(tensor));
        for (int64_t row = 0, next = 0; row < tensor->ne[1]; ++row) {
          for (int64_t column = 0; column < tensor->ne[0]; ++column) {
            piece[next++] = values[from.first + row * from.row_step + column * from.column_step];
          }
        }
        UploadFloats(piece, tensor);
      }
    }
  }

 private:
  // Where a tensor's numbers lie in a weight.
  struct Source {
    int64_t first;
    int64_t row_step;
    int64_t column_step;
  };

  ggml_tensor* Vector(const std::string& name) {
    ggml_tensor* const tensor = store_.Declare(GGML_TYPE_F32, {dims_.at(name)[0]});
    parts_[name].emplace_back(tensor, Source{0, 0, 1});
    return tensor;
  }

  int64_t MostNumbers(ggml_type type) const {
    return max_bytes_ / static_cast<int64_t>(ggml_type_size(type)) * ggml_blck_size(type);
  }

  ggml_tensor* Piece(const std::string& name, ggml_type type, int64_t columns, int64_t rows,
                     Source from) {
    if (columns % ggml_blck_size(type) != 0) {
      throw Error(Fault::kUnsupported, "on Vulkan, int8 needs widths that are multiples of ",
                  ggml_blck_size(type), ", and ", name, " has ", columns,
                  "; change the shape, or use fp16");
    }
    ggml_tensor* const tensor = store_.Declare(type, {columns, rows});
    parts_[name].emplace_back(tensor, from);
    return tensor;
  }

  const Weights& weights_;
  std::map<std::string, std::vector<int64_t>> dims_;
  ggml_type type_;
  int64_t max_bytes_;
  TensorStore& store_;
  std::map<std::string, std::vector<std::pair<ggml_tensor*, Source>>> parts_;
};

// A piece's logits for one whole sequence must fit a tensor too.
std::vector<int64_t> HeadSizes(const Architecture& shape, int64_t max_bytes) {
  constexpr int64_t kLongestPlannedFor = 4096;
  const int64_t row = std::max(shape.width, std::min(shape.context, kLongestPlannedFor));
  return Cut(shape.vocab, max_bytes / 4 / row);
}

size_t MostTensors(const Architecture& shape, int64_t max_bytes) {
  // Cut never leaves a piece but the last under a quarter full.
  return 16 * (shape.layers + 1) + 32 * Parameters(shape) / max_bytes +
         HeadSizes(shape, max_bytes).size();
}

}  // namespace

GgmlWeights::GgmlWeights(const VulkanDevice& device, const Weights& weights, ggml_type matrix_type)
    : config(weights.config()),
      type(matrix_type == GGML_TYPE_Q8_0 ? GGML_TYPE_F32 : matrix_type),
      store_(MostTensors(config.shape, device.max_tensor_bytes())) {
  Loader loader(weights, matrix_type, device.max_tensor_bytes(), store_);
  token_embedding = loader.Table(kTokenEmbedding, type);
  position_embedding = loader.Table(kPositionEmbedding, type);
  blocks = LoadBlocks(
      config.shape, [&](const std::string& name) { return loader.Norm(name); },
      [&](const std::string& name) { return loader.Linear(name); });
  before_head = loader.Norm("ln_f");
  const std::vector<int64_t> sizes = HeadSizes(config.shape, device.max_tensor_bytes());
  const bool shared =
      config.tied_head && type == matrix_type && token_embedding.size() == 1 && sizes.size() == 1;
  head = shared ? token_embedding : loader.Head(config.head(), sizes);
  store_.Allocate(device);
  loader.Fill();
}

}  // namespace ridgeline
