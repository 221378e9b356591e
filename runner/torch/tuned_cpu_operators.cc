#include <ATen/ops/index_select.h>

#include <map>
#include <oneapi/dnnl/dnnl.hpp>
#include <tuple>

#include "runner/torch/cpu_kernels.h"
#include "runner/torch/huge_pages.h"
#include "runner/torch/operators.h"

namespace ridgeline {
namespace {

using Description = dnnl::memory::desc;
using Tag = dnnl::memory::format_tag;
using Type = dnnl::memory::data_type;

Type OneDnnType(at::ScalarType type) { return type == at::kBFloat16 ? Type::bf16 : Type::f32; }

// A compiled kernel with its arguments, whose addresses are set before each use.
struct Kernel {
  dnnl::primitive primitive;
  std::unordered_map<int, dnnl::memory> arguments;

  void Declare(int argument, const Description& description, const dnnl::engine& engine) {
    arguments[argument] = dnnl::memory(description, engine, DNNL_MEMORY_NONE);
  }
  void Bind(int argument, const at::Tensor& tensor) {
    arguments.at(argument).set_data_handle(tensor.data_ptr());
  }
};

class TunedCpu : public Operators {
 public:
  explicit TunedCpu(at::ScalarType type) : scalar_(type), type_(OneDnnType(type)) {}

  bool UsesWorkspace() const override { return true; }
  at::Tensor Allocate(at::IntArrayRef sizes) override { return AllocateResident(sizes, scalar_); }

  Linear PrepareLinear(const at::Tensor& weight, const at::Tensor& bias) override {
    const int64_t in = weight.size(0);
    const int64_t out = weight.size(1);
    const Description layout = PackedLayout(in, out);
    const at::Tensor packed =
        AllocateResident({static_cast<int64_t>(layout.get_size())}, at::kByte);
    dnnl::memory from({{in, out}, Type::f32, weight.is_contiguous() ? Tag::ab : Tag::ba}, engine_,
                      weight.data_ptr());
    dnnl::memory to(layout, engine_, packed.data_ptr());
    dnnl::reorder(from, to).execute(stream_, from, to);
    stream_.wait();
    const bool in_panels = layout == Description({in, out}, Type::f32, Tag::BA16a64b);
    return {packed, bias.defined() ? bias.clone() : bias, in, out,
            in_panels ? layout.get_padded_dims()[0] : 0};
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
    Kernel& kernel = NormKernel(x.size(0), x.size(1), norm.epsilon);
    kernel.Bind(DNNL_ARG_SCALE, norm.weight);
    kernel.Bind(DNNL_ARG_SHIFT, norm.bias);
    Execute(kernel, x, into);
    return into;
  }

  at::Tensor Multiply(const at::Tensor& x, const Linear& linear, Epilogue epilogue,
                      at::Tensor into) override {
    if (linear.panel_depth > 0 && cpu::PrefersPanels(x.size(0))) {
      cpu::Multiply({.x = x.data_ptr<float>(),
                     .weights = static_cast<const float*>(linear.weight.data_ptr()),
                     .bias = linear.bias.defined() ? linear.bias.data_ptr<float>() : nullptr,
                     .result = into.data_ptr<float>(),
                     .rows = x.size(0),
                     .in = linear.in,
                     .padded_in = linear.panel_depth,
                     .out = linear.out,
                     .gelu = epilogue == Epilogue::kGelu,
                     .adds_to_result = epilogue == Epilogue::kAddResidual});
      return into;
    }
    Kernel& kernel = MultiplyKernel(x.size(0), linear, epilogue);
    kernel.Bind(DNNL_ARG_WEIGHTS, linear.weight);
    if (linear.bias.defined()) kernel.Bind(DNNL_ARG_BIAS, linear.bias);
    Execute(kernel, x, into);
    return into;
  }

  at::Tensor Attend(const at::Tensor& qkv, const Shape& shape, const Positions& positions,
                    const LayerCache& cache, at::Tensor into) override {
    const bool cached = cache.keys.defined();
    cpu::Attend({.bf16 = scalar_ == at::kBFloat16,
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
    cpu::Argmax({.bf16 = scalar_ == at::kBFloat16,
                 .logits = logits.data_ptr(),
                 .rows = logits.size(0),
                 .vocab = logits.size(1),
                 .tokens = tokens.data_ptr<int64_t>()});
    return tokens;
  }

  // The layout that oneDNN prefers for many rows. Every case uses it, so weights are packed once.
  Description PackedLayout(int64_t in, int64_t out) const {
    constexpr int64_t kTypicalRows = 256;
    return dnnl::matmul::primitive_desc(engine_, Rows(kTypicalRows, in),
                                        {{in, out}, type_, Tag::any}, Rows(kTypicalRows, out))
        .weights_desc();
  }

 private:
  Description Rows(int64_t rows, int64_t width) const { return {{rows, width}, type_, Tag::ab}; }

  void Execute(Kernel& kernel, const at::Tensor& x, const at::Tensor& into) {
    kernel.Bind(DNNL_ARG_SRC, x);
    kernel.Bind(DNNL_ARG_DST, into);
    kernel.primitive.execute(stream_, kernel.arguments);
    stream_.wait();
  }

  Kernel& MultiplyKernel(int64_t rows, const Linear& linear, Epilogue epilogue) {
    const bool biased = linear.bias.defined();
    Kernel& kernel = multiplies_[{rows, linear.in, linear.out, biased, epilogue}];
    if (kernel.primitive) return kernel;

    dnnl::post_ops fused;
    if (epilogue == Epilogue::kGelu) fused.append_eltwise(dnnl::algorithm::eltwise_gelu_tanh, 0, 0);
    if (epilogue == Epilogue::kAddResidual) fused.append_sum();
    dnnl::primitive_attr attributes;
    attributes.set_post_ops(fused);
    // ONEDNN_DEFAULT_FPMATH_MODE could otherwise round fp32 products to a shorter type.
    attributes.set_fpmath_mode(dnnl::fpmath_mode::strict);
    const dnnl::matmul::primitive_desc plan(
        engine_, Rows(rows, linear.in), PackedLayout(linear.in, linear.out),
        biased ? Description({1, linear.out}, Type::f32, Tag::ab) : Description(),
        Rows(rows, linear.out), attributes);
    kernel.Declare(DNNL_ARG_SRC, plan.src_desc(), engine_);
    kernel.Declare(DNNL_ARG_WEIGHTS, plan.weights_desc(), engine_);
    kernel.Declare(DNNL_ARG_DST, plan.dst_desc(), engine_);
    if (biased) kernel.Declare(DNNL_ARG_BIAS, plan.bias_desc(), engine_);
    kernel.primitive = dnnl::matmul(plan);
    return kernel;
  }

  Kernel& NormKernel(int64_t rows, int64_t width, double epsilon) {
    Kernel& kernel = norms_[{rows, width, epsilon}];
    if (kernel.primitive) return kernel;

    const Description activations = Rows(rows, width);
    for (const int argument : {DNNL_ARG_SRC, DNNL_ARG_DST}) {
      kernel.Declare(argument, activations, engine_);
    }
    for (const int argument : {DNNL_ARG_SCALE, DNNL_ARG_SHIFT}) {
      kernel.Declare(argument, {{width}, Type::f32, Tag::a}, engine_);
    }
    kernel.primitive = dnnl::layer_normalization_forward(
        {engine_, dnnl::prop_kind::forward_inference, activations, activations,
         static_cast<float>(epsilon),
         dnnl::normalization_flags::use_scale | dnnl::normalization_flags::use_shift});
    return kernel;
  }

  at::ScalarType scalar_;
  Type type_;
  dnnl::engine engine_{dnnl::engine::kind::cpu, 0};
  dnnl::stream stream_{engine_};
  std::map<std::tuple<int64_t, int64_t, int64_t, bool, Epilogue>, Kernel> multiplies_;
  std::map<std::tuple<int64_t, int64_t, double>, Kernel> norms_;
};

}  // namespace

std::unique_ptr<Operators> TunedCpuOperators(at::ScalarType type) {
  return std::make_unique<TunedCpu>(type);
}

bool CpuMultiplies(at::ScalarType type) {
  try {
    return !TunedCpu(type).PackedLayout(64, 64).is_zero();
  } catch (const dnnl::error&) {
    return false;
  }
}

}  // namespace ridgeline
