#include "runner/torch/cpu/tuned_operators.h"

#include <ATen/ops/from_blob.h>
#include <cstring>
#include "runner/cpu/kernels.h"
#include "runner/cpu/team.h"
#include "runner/torch/cpu/cpu_linears.h"
#include "runner/torch/cpu/experts.h"
#include "runner/torch/cpu/huge_pages.h"
#include "runner/torch/cpu/onednn_products.h"

namespace ridgeline {
namespace {

// Nothing where oneDNN packs the weights.
std::optional<cpu::Packing> OwnPacking(Precision precision, CpuProducts products) {
  if (precision == Precision::kInt8) return cpu::Packing::kInt8;
  if (RecipeOf(precision)) return cpu::Packing::kFp32;  // For a matrix that comes with no encoding.
  if (precision != Precision::kFp32 && !cpu::OneDnnMultipliesNatively(precision))
    return precision == Precision::kFp16 ? cpu::Packing::kFp16 : cpu::Packing::kBf16Pairs;
  const bool in_panels =
      products == CpuProducts::kPanels || (products == CpuProducts::kFastest && cpu::HasAvx2());
  if (precision == Precision::kFp32 && in_panels) return cpu::Packing::kFp32;
  return std::nullopt;
}

// Memory that a batch's passes reuse. It grows only for an untimed pass that is longer than theirs.
class Buffer {
 public:
  at::Tensor Rows(int64_t rows, int64_t width, at::ScalarType type) {
    bytes_.resize(std::max(bytes_.size(), rows * width * c10::elementSize(type)));
    return at::from_blob(bytes_.data(), {rows, width}, type);
  }

 private:
  std::vector<std::byte> bytes_;
};

class TunedCpu : public Operators {
 public:
  TunedCpu(const Formats& formats, CpuProducts products)
      : products_(products),
        type_(ActivationType(formats.precision)),
        cache_type_(CacheTypeOf(formats.kv_type)),
        number_(cpu::NumberOf(type_)),
        onednn_(cpu::OneDnnTypeOf(formats.precision)),
        packing_(OwnPacking(formats.precision, products)),
        keeps_encodings_(RecipeOf(formats.precision).has_value()) {}

  bool KeepsEncodings() const override { return keeps_encodings_; }

  at::Tensor AllocateCache(at::IntArrayRef sizes) override {
    std::vector<int64_t> stored = sizes.vec();
    if (cache_type_ == at::kByte) stored.back() = EncodedBytes(Encoding::kQ8_0, sizes.back());
    return AllocateResident(stored, cache_type_);
  }

  // Only with small weights and few rows are the gaps between operators much of a pass.
  void RunPass(int64_t rows, const std::function<void()>& pass) override {
    keeps_encodings_&& rows <= 16 ? cpu::WithStandingTeam(pass) : pass();
  }

  bool UsesWorkspace() const override { return true; }
  at::Tensor Allocate(at::IntArrayRef sizes) override { return AllocateResident(sizes, type_); }
  void Reserve(int64_t rows, const Architecture& shape) override {
    buffers_ = {};
    buffers_.outer.Rows(rows * shape.active_experts, shape.width, type_);
    buffers_.inner.Rows(rows * shape.active_experts, shape.expert_width, type_);
    if (!packing_ && shape.up_products() > 1)
      buffers_.ungated.Rows(
          rows, 2 * std::max(shape.mlp_width, shape.expert_width) + cpu::kPanelWidth, type_);
  }

  Linear PrepareLinear(const HostLinear& host) override {
    const bool gated = host.epilogue == Epilogue::kGatedSilu;
    const auto from_floats = [&] {
      const at::Tensor weight = gated ? cpu::InStretches(host.weight.t()).t() : host.weight;
      return packing_ ? cpu::InPanels(weight, *packing_) : onednn_.Pack(weight);
    };
    Linear linear = host.encoded.empty() ? from_floats() : cpu::InPanels(host);
    if (host.bias.defined())
      linear.bias = (gated ? cpu::InStretches(host.bias) : host.bias).clone();
    linear.epilogue = host.epilogue;
    return linear;
  }

  Norm PrepareNorm(const at::Tensor& weight, const at::Tensor& bias, double epsilon) override {
    return {weight.clone(), bias.defined() ? bias.clone() : bias, epsilon};
  }

  at::Tensor PrepareAngles(const at::Tensor& table) override { return table; }

  at::Tensor Embed(const at::Tensor& tokens, const Table& table, double scale,
                   const at::Tensor& positions, at::Tensor into) override {
    const auto ids = tokens.accessor<int64_t, 2>();
    const int64_t bytes = table.rows.size(1) * table.rows.element_size();
    const auto* const from = static_cast<const std::byte*>(table.rows.data_ptr());
    auto* const to = static_cast<char*>(into.data_ptr());
    const int64_t rows = into.size(0);
    const int64_t width = into.size(1);
#pragma omp parallel for schedule(static) if (rows >= 64)
    for (int64_t row = 0; row < rows; ++row) {
      const std::span entry(from + ids[row / ids.size(1)][row % ids.size(1)] * bytes, bytes);
      if (table.encoding) {
        Decode(*table.encoding, entry,
               std::span(reinterpret_cast<float*>(to) + row * width, width));
      } else {
        std::memcpy(to + row * bytes, entry.data(), bytes);
      }
    }
    if (scale != 1) into.mul_(buffers_.scale.Rows(1, 1, type_).fill_(scale));
    if (positions.defined()) into.view({tokens.size(0), tokens.size(1), -1}).add_(positions);
    return into;
  }

  at::Tensor Normalize(const at::Tensor& x, const Norm& norm, at::Tensor into) override {
    cpu::Normalize({.number = number_,
                    .x = x.data_ptr(),
                    .scale = norm.weight.data_ptr<float>(),
                    .shift = FloatsOf(norm.bias),
                    .epsilon = static_cast<float>(norm.epsilon),
                    .result = into.data_ptr(),
                    .rows = x.size(0),
                    .width = x.size(1)});
    return into;
  }

  at::Tensor Multiply(const at::Tensor& x, const Linear& linear, at::Tensor into) override {
    if (linear.product) return into.copy_(MultiplyInSteps(x, linear, into));
    if (!linear.parts.empty()) {
      products_in_panels_.clear();
      for (int64_t first = 0; const Linear& part : linear.parts) {
        const cpu::Product product =
            cpu::ProductOf(x, linear, into, part, std::exchange(first, first + part.out));
        part.packing == cpu::Packing::kIntegers ? products_in_panels_.push_back(product)
                                                : cpu::Multiply(product);
      }
      cpu::MultiplyAll(products_in_panels_);
    } else if (InPanels(linear, x.size(0))) {
      cpu::Multiply(cpu::ProductOf(x, linear, into, linear, 0));
    } else if (linear.epilogue == Epilogue::kGatedSilu) {
      const at::Tensor ungated = buffers_.ungated.Rows(x.size(0), linear.out, type_);
      onednn_.Multiply(x, linear, ungated);
      cpu::Gate({number_, ungated.data_ptr(), into.data_ptr(), into.size(0), into.size(1)});
    } else {
      onednn_.Multiply(x, linear, into);
    }
    return into;
  }

  at::Tensor Rotate(at::Tensor qkv, const Architecture& shape, const at::Tensor& angles,
                    const Norm& of_queries, const Norm& of_keys) override {
    cpu::Rotate({.number = number_,
                 .qkv = qkv.data_ptr(),
                 .angles = FloatsOf(angles),
                 .query_scale = FloatsOf(of_queries.weight),
                 .key_scale = FloatsOf(of_keys.weight),
                 .epsilon = static_cast<float>(shape.norm_epsilon),
                 .rows = qkv.size(0),
                 .count = angles.size(0),
                 .heads = shape.heads,
                 .kv_heads = shape.kv_heads(),
                 .head_width = shape.head_width});
    return qkv;
  }

  at::Tensor MixExperts(const Mixture& mixture, const Experts& experts,
                        const Architecture& shape) override {
    dispatch_.Route(mixture, shape);
    const at::Tensor outer = buffers_.outer.Rows(mixture.chosen.numel(), shape.width, type_);
    const at::Tensor inner = buffers_.inner.Rows(mixture.chosen.numel(), shape.expert_width, type_);
    dispatch_.Gather(mixture.x, outer);
    MultiplyEach(outer, experts.up, inner);
    MultiplyEach(inner, experts.down, outer);
    cpu::Mix({.number = number_,
              .parts = outer.data_ptr(),
              .places = dispatch_.places.data(),
              .shares = dispatch_.shares.data(),
              .result = mixture.hidden.data_ptr(),
              .rows = mixture.x.size(0),
              .each = shape.active_experts,
              .width = shape.width});
    return mixture.hidden;
  }

  at::Tensor Attend(const at::Tensor& qkv, const Architecture& shape, const Positions& positions,
                    const LayerCache& cache, at::Tensor into) override {
    const bool cached = cache.keys.defined();
    cpu::Attend({.number = number_,
                 .qkv = qkv.data_ptr(),
                 .out = into.data_ptr(),
                 .keys = cached ? cache.keys.data_ptr() : nullptr,
                 .values = cached ? cache.values.data_ptr() : nullptr,
                 .cached = cpu::NumberOf(cache_type_),
                 .cached_bytes = cached ? cache.keys.size(3) * cache.keys.element_size() : 0,
                 .capacity = cached ? cache.keys.size(2) : 0,
                 .batch = positions.batch,
                 .start = positions.start,
                 .count = positions.count,
                 .heads = shape.heads,
                 .kv_heads = shape.kv_heads(),
                 .head_width = shape.head_width,
                 .window = positions.window,
                 .scale = static_cast<float>(shape.ScoreScale())});
    return into;
  }

  at::Tensor Argmax(const at::Tensor& logits, at::Tensor tokens) override {
    cpu::Argmax({.number = number_,
                 .logits = logits.data_ptr(),
                 .rows = logits.size(0),
                 .vocab = logits.size(1),
                 .tokens = tokens.data_ptr<int64_t>()});
    return tokens;
  }

 private:
  static const float* FloatsOf(const at::Tensor& tensor) {
    return tensor.defined() ? tensor.const_data_ptr<float>() : nullptr;
  }

  // Each expert's places by its own matrix.
  void MultiplyEach(const at::Tensor& x, const std::vector<Linear>& linears,
                    const at::Tensor& into) {
    products_in_panels_.clear();
    for (size_t expert = 0; expert < linears.size(); ++expert) {
      const int64_t first = dispatch_.starts[expert];
      const int64_t rows = dispatch_.starts[expert + 1] - first;
      if (rows == 0) continue;
      const at::Tensor inputs = x.narrow(0, first, rows);
      const at::Tensor outputs = into.narrow(0, first, rows);
      if (InPanels(linears[expert], rows)) {
        products_in_panels_.push_back(
            cpu::ProductOf(inputs, linears[expert], outputs, linears[expert], 0));
      } else {
        Multiply(inputs, linears[expert], outputs);
      }
    }
    cpu::MultiplyAll(products_in_panels_);
  }

  bool InPanels(const Linear& linear, int64_t rows) const {
    return linear.packing && !PrefersOneDnn(rows);
  }

  // In bf16 it has instructions that do twice the work, which pays once there are rows to compute.
  bool PrefersOneDnn(int64_t rows) const {
    constexpr int64_t kMostStreamedRows = 4;
    if (packing_ || products_ == CpuProducts::kPanels) return false;
    return products_ == CpuProducts::kOneDnn || !cpu::HasAvx2() || rows > kMostStreamedRows;
  }

  CpuProducts products_;
  at::ScalarType type_;
  at::ScalarType cache_type_;
  cpu::Number number_;
  OneDnnProducts onednn_;
  std::optional<cpu::Packing> packing_;
  bool keeps_encodings_;
  struct {
    Buffer scale;
    Buffer ungated;
    Buffer outer;  // These two have a row for each visit to an expert.
    Buffer inner;
  } buffers_;
  cpu::Dispatch dispatch_;
  std::vector<cpu::Product> products_in_panels_;
};

}  // namespace

std::unique_ptr<Operators> TunedCpuOperators(const Formats& formats, CpuProducts products) {
  return std::make_unique<TunedCpu>(formats, products);
}

}  // namespace ridgeline
