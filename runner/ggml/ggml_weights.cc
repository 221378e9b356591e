#include "runner/ggml/ggml_weights.h"

#include <algorithm>
#include <functional>

#include "measure/work_cost.h"
#include "model/error.h"

namespace ridgeline {
namespace {

// Near-equal sizes of at most `most` that add up to `total`. All but the last are multiples of 64
// where possible, since ggml has faster kernels for those.
std::vector<int64_t> Cut(int64_t total, int64_t most, int64_t block = 1) {
  const int64_t alignment = std::max<int64_t>(block, 64);
  if (total <= most) return {total};
  const int64_t unit = most >= alignment ? alignment : block;
  const int64_t limit = std::max<int64_t>(most / unit * unit, unit);
  const int64_t count = (total + limit - 1) / limit;
  const int64_t size = ((total + count - 1) / count + unit - 1) / unit * unit;
  std::vector<int64_t> sizes;
  for (int64_t left = total; left > 0; left -= size) sizes.push_back(std::min(left, size));
  return sizes;
}

// Declares tensors now, and fills them once they have memory, one piece at a time.
class Loader {
 public:
  Loader(const TensorSource& weights, Precision precision, int64_t max_bytes, TensorStore& store)
      : weights_(weights),
        shape_(weights.architecture()),
        precision_(precision),
        max_bytes_(max_bytes),
        store_(store) {}

  GgmlWeights::Norm LoadNorm(const TensorId& id, double scale = 1) {
    return {Vector({id}, scale), HasBias(shape_, id) ? Vector({id.bias()}, scale) : nullptr};
  }

  GgmlWeights::Linear LoadLinear(const Projection& projection) {
    return {Matrix({projection}, INT64_MAX),
            projection.biases.empty() ? nullptr : Vector(projection.biases)};
  }

  GgmlWeights::Experts LoadExperts(int64_t layer) {
    const auto stacked = [&](auto projection_of) {
      std::vector<Projection> all(shape_.experts);
      for (int64_t expert = 0; expert < shape_.experts; ++expert)
        all[expert] = projection_of(shape_, layer, expert);
      return Matrix(all, INT64_MAX);
    };
    return {stacked(UpProjection), stacked(DownProjection)};
  }

  // Pieces of one type and at most this many outputs, each with a matrix for every projection.
  Pieces Matrix(const std::vector<Projection>& projections, int64_t most_outputs) {
    const int64_t in = projections[0].in;
    Pieces pieces;
    int64_t first = 0;
    for (const auto& [type, outputs] : RunsOfOneType(projections[0])) {
      if (in % ggml_blck_size(type) != 0) {
        throw Error(Fault::kUnsupported, "on Vulkan, int8 needs widths that are multiples of ",
                    ggml_blck_size(type), ", and a matrix has ", in,
                    " inputs; change the shape, or use fp16");
      }
      const int64_t fitting = MostNumbers(type) / in / std::ssize(projections);
      for (const int64_t rows : Cut(outputs, std::min(fitting, most_outputs))) {
        ggml_tensor* const piece =
            pieces.emplace_back(store_.Declare(type, {in, rows, std::ssize(projections)}));
        fills_.emplace_back([=, this] {
          for (int64_t i = 0; i < std::ssize(projections); ++i)
            UploadRows(projections[i], first, rows, piece, i * rows);
        });
        first += rows;
      }
    }
    return pieces;
  }

  Pieces Table(const TensorId& id) {
    const ggml_type type = precision_ == Precision::kInt8 ? GGML_TYPE_F32 : TypeOf(id);
    const TensorSize size = SizeOf(shape_, id);
    Pieces pieces;
    for (const int64_t features :
         Cut(size.columns, MostNumbers(type) / size.rows, ggml_blck_size(type)))
      pieces.push_back(store_.Declare(type, {features, size.rows}));
    fills_.emplace_back([=, this] {
      constexpr int64_t kRowsAtOnce = 1024;
      for (int64_t first = 0; first < size.rows; first += kRowsAtOnce) {
        const int64_t rows = std::min(kRowsAtOnce, size.rows - first);
        const std::vector<std::byte> stored = ReadAs(type, id, first, rows);
        size_t start = 0;
        for (ggml_tensor* const piece : pieces) {
          const size_t bytes = piece->nb[1];
          std::vector<std::byte> part(rows * bytes);
          for (int64_t row = 0; row < rows; ++row)
            std::copy_n(&stored[row * stored.size() / rows + start], bytes, &part[row * bytes]);
          ggml_backend_tensor_set(piece, part.data(), first * bytes, part.size());
          start += bytes;
        }
      }
    });
    return pieces;
  }

  ggml_type TypeOf(const TensorId& id) const {
    return RecipeOf(precision_) ? static_cast<ggml_type>(weights_.EncodingOf(id))
                                : MatrixType(precision_);
  }

  void Fill() const {
    for (const auto& fill : fills_) fill();
  }

 private:
  // With the outputs of each.
  std::vector<std::pair<ggml_type, int64_t>> RunsOfOneType(const Projection& projection) const {
    std::vector<std::pair<ggml_type, int64_t>> runs;
    for (const TensorId& id : projection.matrices) {
      if (runs.empty() || runs.back().first != TypeOf(id)) runs.emplace_back(TypeOf(id), 0);
      runs.back().second += SizeOf(shape_, id).rows;
    }
    return runs;
  }

  std::vector<std::byte> ReadAs(ggml_type type, const TensorId& id, int64_t first,
                                int64_t rows) const {
    if (type == static_cast<ggml_type>(weights_.EncodingOf(id)))
      return weights_.Read(id, first, rows).bytes;
    return EncodeRows(ReadFloats(weights_, id, first, rows), type, SizeOf(shape_, id).columns);
  }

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
      if (begin < end) {
        const std::vector<std::byte> stored = ReadAs(piece->type, id, begin, end - begin);
        ggml_backend_tensor_set(piece, stored.data(), (place + begin - first) * piece->nb[1],
                                stored.size());
      }
      first -= rows;
    }
  }

  int64_t MostNumbers(ggml_type type) const {
    return max_bytes_ / static_cast<int64_t>(ggml_type_size(type)) * ggml_blck_size(type);
  }

  const TensorSource& weights_;
  const Architecture& shape_;
  Precision precision_;
  int64_t max_bytes_;
  TensorStore& store_;
  std::vector<std::function<void()>> fills_;
};

// A piece's logits for one sequence's pass must fit a tensor too.
int64_t MostHeadOutputs(const Architecture& shape, int64_t max_bytes) {
  return max_bytes / 4 / std::max(shape.width, std::min(shape.context, kMostQueriesAtOnce));
}

size_t MostTensors(const Architecture& shape, int64_t max_bytes) {
  // Cut never leaves a piece but the last under a quarter full.
  return 24 * (shape.layers + 1) + 32 * Parameters(shape) / max_bytes +
         Cut(shape.vocab, MostHeadOutputs(shape, max_bytes)).size();
}

}  // namespace

GgmlWeights::GgmlWeights(const VulkanDevice& device, const TensorSource& weights,
                         const Formats& formats)
    : shape(weights.architecture()),
      cache_type(CacheType(formats.kv_type)),
      store_(MostTensors(shape, device.max_tensor_bytes())) {
  Loader loader(weights, formats.precision, device.max_tensor_bytes(), store_);
  token_embedding = loader.Table({Part::kTokenEmbedding});
  if (!shape.rotates()) position_embedding = loader.Table({Part::kPositionEmbedding});
  blocks = LoadBlocks<Block>(shape, loader);
  before_head = loader.LoadNorm({Part::kFinalNorm}, shape.logit_scale);
  const int64_t most = MostHeadOutputs(shape, device.max_tensor_bytes());
  const bool shared = shape.tied_head && token_embedding.size() == 1 && shape.vocab <= most &&
                      token_embedding.front()->type == loader.TypeOf(HeadOf(shape));
  head = shared ? token_embedding : loader.Matrix({ProjectionOf(shape, {HeadOf(shape)})}, most);
  store_.Allocate(device);
  loader.Fill();
}

}  // namespace ridgeline
