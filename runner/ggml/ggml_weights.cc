#include "runner/ggml/ggml_weights.h"

#include <algorithm>
#include <functional>
#include <map>

#include "measure/work_cost.h"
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

// Declares tensors now, and fills them once they have memory, one piece at a time.
class Loader {
 public:
  Loader(const TensorSource& weights, ggml_type type, int64_t max_bytes, TensorStore& store)
      : weights_(weights),
        shape_(weights.architecture()),
        type_(type),
        max_bytes_(max_bytes),
        store_(store) {}

  GgmlWeights::Norm LoadNorm(const TensorId& id, double scale = 1) {
    return {Vector({id}, scale), HasBias(shape_, id) ? Vector({id.bias()}, scale) : nullptr};
  }

  GgmlWeights::Linear LoadLinear(const Projection& projection) {
    return {Matrix({projection}, Cut(projection.out, MostNumbers(type_) / projection.in)),
            projection.biases.empty() ? nullptr : Vector(projection.biases)};
  }

  GgmlWeights::Experts LoadExperts(int64_t layer) {
    const auto stacked = [&](auto projection_of) {
      std::vector<Projection> all(shape_.experts);
      for (int64_t expert = 0; expert < shape_.experts; ++expert)
        all[expert] = projection_of(shape_, layer, expert);
      return Matrix(all, Cut(all[0].out, MostNumbers(type_) / all[0].in / shape_.experts));
    };
    return {stacked(UpProjection), stacked(DownProjection)};
  }

  // Pieces of these many outputs, each with a matrix for every projection.
  Pieces Matrix(const std::vector<Projection>& projections, const std::vector<int64_t>& sizes) {
    const int64_t in = projections[0].in;
    if (in % ggml_blck_size(type_) != 0) {
      throw Error(Fault::kUnsupported, "on Vulkan, int8 needs widths that are multiples of ",
                  ggml_blck_size(type_), ", and a matrix has ", in,
                  " inputs; change the shape, or use fp16");
    }
    Pieces pieces;
    int64_t first = 0;
    for (const int64_t rows : sizes) {
      ggml_tensor* const piece =
          pieces.emplace_back(store_.Declare(type_, {in, rows, std::ssize(projections)}));
      fills_.emplace_back([=, this] {
        for (int64_t i = 0; i < std::ssize(projections); ++i)
          UploadRows(projections[i], first, rows, piece, i * rows);
      });
      first += rows;
    }
    return pieces;
  }

  Pieces Table(const TensorId& id, ggml_type type) {
    const TensorSize size = SizeOf(shape_, id);
    Pieces pieces;
    for (const int64_t features : Cut(size.columns, MostNumbers(type) / size.rows))
      pieces.push_back(store_.Declare(type, {features, size.rows}));
    fills_.emplace_back([=, this] {
      constexpr int64_t kRowsAtOnce = 1024;
      for (int64_t first = 0; first < size.rows; first += kRowsAtOnce) {
        const int64_t rows = std::min(kRowsAtOnce, size.rows - first);
        const std::vector<float> values = ReadFloats(weights_, id, first, rows);
        int64_t column = 0;
        for (ggml_tensor* const piece : pieces) {
          std::vector<float> part(rows * piece->ne[0]);
          for (int64_t row = 0; row < rows; ++row)
            std::copy_n(&values[row * size.columns + column], piece->ne[0],
                        &part[row * piece->ne[0]]);
          UploadFloats(part, piece, first);
          column += piece->ne[0];
        }
      }
    });
    return pieces;
  }

  void Fill() const {
    for (const auto& fill : fills_) fill();
  }

 private:
  ggml_tensor* Vector(const std::vector<TensorId>& ids, double scale = 1) {
    int64_t size = 0;
    for (const TensorId& id : ids) size += SizeOf(shape_, id).rows;
    ggml_tensor* const tensor = store_.Declare(GGML_TYPE_F32, {size});
    fills_.emplace_back([=, this] {
      std::vector<float> values = ReadFloats(weights_, ids);
      for (float& value : values) value *= static_cast<float>(scale);
      UploadFloats(values, tensor);
    });
    return tensor;
  }

  // The projection's `count` outputs from the `first` go to the piece's rows from `place`.
  void UploadRows(const Projection& projection, int64_t first, int64_t count, ggml_tensor* piece,
                  int64_t place) const {
    for (const TensorId& id : projection.matrices) {
      const int64_t rows = SizeOf(shape_, id).rows;
      const int64_t begin = std::max<int64_t>(first, 0);
      const int64_t end = std::min(first + count, rows);
      if (begin < end)
        UploadFloats(ReadFloats(weights_, id, begin, end - begin), piece, place + begin - first);
      first -= rows;
    }
  }

  int64_t MostNumbers(ggml_type type) const {
    return max_bytes_ / static_cast<int64_t>(ggml_type_size(type)) * ggml_blck_size(type);
  }

  const TensorSource& weights_;
  const Architecture& shape_;
  ggml_type type_;
  int64_t max_bytes_;
  TensorStore& store_;
  std::vector<std::function<void()>> fills_;
};

// A piece's logits for one sequence's pass must fit a tensor too.
std::vector<int64_t> HeadSizes(const Architecture& shape, int64_t max_bytes) {
  const int64_t row = std::max(shape.width, std::min(shape.context, kMostQueriesAtOnce));
  return Cut(shape.vocab, max_bytes / 4 / row);
}

size_t MostTensors(const Architecture& shape, int64_t max_bytes) {
  // Cut never leaves a piece but the last under a quarter full.
  return 20 * (shape.layers + 1) + 32 * Parameters(shape) / max_bytes +
         HeadSizes(shape, max_bytes).size();
}

}  // namespace

GgmlWeights::GgmlWeights(const VulkanDevice& device, const TensorSource& weights,
                         ggml_type matrix_type)
    : shape(weights.architecture()),
      type(matrix_type == GGML_TYPE_Q8_0 ? GGML_TYPE_F32 : matrix_type),
      store_(MostTensors(shape, device.max_tensor_bytes())) {
  Loader loader(weights, matrix_type, device.max_tensor_bytes(), store_);
  token_embedding = loader.Table({Part::kTokenEmbedding}, type);
  if (!shape.rotates()) position_embedding = loader.Table({Part::kPositionEmbedding}, type);
  blocks = LoadBlocks<Block>(shape, loader);
  before_head = loader.LoadNorm({Part::kFinalNorm}, shape.logit_scale);
  const std::vector<int64_t> sizes = HeadSizes(shape, device.max_tensor_bytes());
  const bool shared =
      shape.tied_head && type == matrix_type && token_embedding.size() == 1 && sizes.size() == 1;
  head = shared ? token_embedding : loader.Matrix({ProjectionOf(shape, {HeadOf(shape)})}, sizes);
  store_.Allocate(device);
  loader.Fill();
}

}  // namespace ridgeline
