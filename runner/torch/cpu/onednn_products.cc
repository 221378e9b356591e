#include "runner/torch/cpu/onednn_products.h"

#include "runner/cpu/kernels.h"
#include "runner/torch/cpu/huge_pages.h"

namespace ridgeline {
namespace {

using Description = dnnl::memory::desc;
using Tag = dnnl::memory::format_tag;
using Type = dnnl::memory::data_type;

}  // namespace

Description OneDnnProducts::Rows(int64_t rows, int64_t width) const {
  return {{rows, width}, type_, Tag::ab};
}

// The layout that oneDNN prefers for many rows. Every case uses it, so weights are packed once.
Description OneDnnProducts::PackedLayout(int64_t in, int64_t out) const {
  constexpr int64_t kTypicalRows = 256;
  return dnnl::matmul::primitive_desc(engine_, Rows(kTypicalRows, in), {{in, out}, type_, Tag::any},
                                      Rows(kTypicalRows, out))
      .weights_desc();
}

Linear OneDnnProducts::Pack(const at::Tensor& weight) {
  const int64_t in = weight.size(0);
  const int64_t out = weight.size(1);
  const Description layout = PackedLayout(in, out);
  Linear linear{.weight = AllocateResident({static_cast<int64_t>(layout.get_size())}, at::kByte),
                .in = in,
                .out = out};
  dnnl::memory from({{in, out}, Type::f32, weight.is_contiguous() ? Tag::ab : Tag::ba}, engine_,
                    weight.data_ptr());
  dnnl::memory to(layout, engine_, linear.weight.data_ptr());
  dnnl::reorder(from, to).execute(stream_, from, to);
  stream_.wait();
  if (layout == Description({in, out}, Type::bf16, Tag::BA16a64b2a)) {
    linear.packing = cpu::Packing::kBf16Pairs;
    linear.weight = linear.weight.view({layout.get_padded_dims()[1] / cpu::kPanelWidth, -1});
  }
  return linear;
}

OneDnnProducts::Kernel& OneDnnProducts::KernelFor(int64_t rows, const Linear& linear) {
  const Epilogue epilogue = linear.epilogue;
  const bool biased = linear.bias.defined();
  Kernel& kernel = kernels_[{rows, linear.in, linear.out, biased, epilogue, linear.residual_scale}];
  if (kernel.primitive) return kernel;

  dnnl::post_ops fused;
  if (epilogue == Epilogue::kGelu) fused.append_eltwise(dnnl::algorithm::eltwise_gelu_tanh, 0, 0);
  if (epilogue == Epilogue::kAddResidual && linear.residual_scale != 1)
    fused.append_eltwise(dnnl::algorithm::eltwise_linear, static_cast<float>(linear.residual_scale),
                         0);
  if (epilogue == Epilogue::kAddResidual) fused.append_sum();
  dnnl::primitive_attr attributes;
  attributes.set_post_ops(fused);
  // ONEDNN_DEFAULT_FPMATH_MODE could otherwise round fp32 products to a shorter type.
  attributes.set_fpmath_mode(dnnl::fpmath_mode::strict);
  const dnnl::matmul::primitive_desc plan(
      engine_, Rows(rows, linear.in), PackedLayout(linear.in, linear.out),
      biased ? Description({1, linear.out}, Type::f32, Tag::ab) : Description(),
      Rows(rows, linear.out), attributes);
  const auto declare = [&](int argument, const Description& description) {
    kernel.arguments[argument] = dnnl::memory(description, engine_, DNNL_MEMORY_NONE);
  };
  declare(DNNL_ARG_SRC, plan.src_desc());
  declare(DNNL_ARG_WEIGHTS, plan.weights_desc());
  declare(DNNL_ARG_DST, plan.dst_desc());
  if (biased) declare(DNNL_ARG_BIAS, plan.bias_desc());
  kernel.primitive = dnnl::matmul(plan);
  return kernel;
}

void OneDnnProducts::Multiply(const at::Tensor& x, const Linear& linear, const at::Tensor& into) {
  Kernel& kernel = KernelFor(x.size(0), linear);
  const auto bind = [&](int argument, const at::Tensor& tensor) {
    kernel.arguments.at(argument).set_data_handle(tensor.data_ptr());
  };
  bind(DNNL_ARG_SRC, x);
  bind(DNNL_ARG_WEIGHTS, linear.weight);
  bind(DNNL_ARG_DST, into);
  if (linear.bias.defined()) bind(DNNL_ARG_BIAS, linear.bias);
  kernel.primitive.execute(stream_, kernel.arguments);
  stream_.wait();
}

}  // namespace ridgeline
