#include "runner/torch/cpu/tuned_operators.h"

#include <ATen/ops/index_select.h>

#include "runner/torch/cpu/huge_pages.h"
#include "runner/torch/cpu/kernels.h"
#include "runner/torch/cpu/onednn_products.h"
#include "runner/torch/cpu/packing.h"

namespace ridgeline {
namespace {

// Nothing where oneDNN packs the weights.
std::optional<cpu::Packing> OwnPacking(Precision precision, CpuProducts products) {
  if (precision == Precision::kInt8) return cpu::Packing::kInt8;
  if (precision != Precision::kFp32 && !OneDnnMultipliesNatively(precision))
    return precision == Precision::kFp16 ? cpu::Packing::kFp16 : cpu::Packing::kBf16Pairs;
  const bool in_panels =
      products == CpuProducts::kPanels || (products == CpuProducts::kFastest && cpu::HasAvx2());
  if (precision == Precision::kFp32 && in_panels) return cpu::Packing::kFp32;
  return std::nullopt;
}

class TunedCpu : public Operators {
 public:
  TunedCpu(Precision precision, CpuProducts products)
      : products_(products),
        type_(ActivationType(precision)),
        number_(type_ == at::kHalf       ? cpu::Number::kFp16
                : type_ == at::kBFloat16 ? cpu::Number::kBf16
                                         : cpu::Number::kFp32),
        onednn_(type_),
        packing_(OwnPacking(precision, products)) {}

  bool UsesWorkspace() const override { return true; }
  at::Tensor Allocate(at::IntArrayRef sizes) override { return AllocateResident(sizes, type_); }

  Linear PrepareLinear(const at::Tensor& weight, const at::Tensor& bias) override {
    Linear linear =
        packing_
            ? Linear{cpu::Pack(weight, *packing_), {}, weight.size(0), weight.size(1), packing_}
            : onednn_.Pack(weight);
    if (bias.defined()) linear.bias = bias.clone();
    return linear;
  }

  Norm PrepareNorm(const at::Tensor& weight, const at::Tensor& bias, double epsilon) override {
    return {weight.clone(), bias.clone(), epsilon};
  }

  at::Tensor Embed(const at::Tensor& tokens, const at::Tensor& table, const at::Tensor& positions,
                   at::Tensor into) override {
    at::index_select_out(into, table, 0, tokens.reshape(-1));
    into.view({tokens.size(0), tokens.size(1), -1}).add_(positions);
    return into;
  }

  at::Tensor Normalize(const at::Tensor& x, const Norm& norm, at::Tensor into) override {
    cpu::Normalize({.number = number_,
                    .x = x.data_ptr(),
                    .scale = norm.weight.data_ptr<float>(),
                    .shift = norm.bias.data_ptr<float>(),
                    .epsilon = static_cast<float>(norm.epsilon),
                    .result = into.data_ptr(),
                    .rows = x.size(0),
                    .width = x.size(1)});
    return into;
  }

  at::Tensor Multiply(const at::Tensor& x, const Linear& linear, Epilogue epilogue,
                      at::Tensor into) override {
    if (!linear.packing || PrefersOneDnn(x.size(0))) {
      onednn_.Multiply(x, linear, epilogue, into);
      return into;
    }
    cpu::Multiply({.x = x.data_ptr(),
                   .weights = {*linear.packing, static_cast<const char*>(linear.weight.data_ptr()),
                               linear.weight.size(1), linear.in, linear.out},
                   .bias = linear.bias.defined() ? linear.bias.data_ptr<float>() : nullptr,
                   .result = into.data_ptr(),
                   .rows = x.size(0),
                   .gelu = epilogue == Epilogue::kGelu,
                   .adds_to_result = epilogue == Epilogue::kAddResidual});
    return into;
  }

  at::Tensor Attend(const at::Tensor& qkv, const Architecture& shape, const Positions& positions,
                    const LayerCache& cache, at::Tensor into) override {
    const bool cached = cache.keys.defined();
    cpu::Attend({.number = number_,
                 .qkv = qkv.data_ptr(),
                 .out = into.data_ptr(),
                 .keys = cached ? cache.keys.data_ptr() : nullptr,
                 .values = cached ? cache.values.data_ptr() : nullptr,
                 .capacity = cached ? cache.keys.size(2) : 0,
                 .batch = positions.batch,
                 .start = positions.start,
                 .count = positions.count,
                 .heads = shape.heads,
                 .head_width = shape.head_width});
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
  // In bf16 it has instructions that do twice the work, which pays once there are rows to compute.
  bool PrefersOneDnn(int64_t rows) const {
    constexpr int64_t kMostStreamedRows = 4;
    if (packing_ || products_ == CpuProducts::kPanels) return false;
    return products_ == CpuProducts::kOneDnn || !cpu::HasAvx2() || rows > kMostStreamedRows;
  }

  CpuProducts products_;
  at::ScalarType type_;
  cpu::Number number_;
  OneDnnProducts onednn_;
  std::optional<cpu::Packing> packing_;
};

}  // namespace

std::unique_ptr<Operators> TunedCpuOperators(Precision precision, CpuProducts products) {
  return std::make_unique<TunedCpu>(precision, products);
}

bool OneDnnMultiplies(Precision precision) {
  return precision != Precision::kInt8 && OneDnnProducts(ActivationType(precision)).IsAvailable();
}

bool OneDnnMultipliesNatively(Precision precision) {
  return OneDnnMultiplies(precision) && !OneDnnProducts(ActivationType(precision)).IsEmulated();
}

std::vector<Precision> TunedCpuPrecisions() {
  std::vector<Precision> precisions = {Precision::kFp32};
  if (cpu::HasAvx2()) precisions.push_back(Precision::kFp16);
  if (OneDnnMultiplies(Precision::kBf16)) precisions.push_back(Precision::kBf16);
  precisions.push_back(Precision::kInt8);
  return precisions;
}

}  // namespace ridgeline
