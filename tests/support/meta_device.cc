#include "tests/support/meta_device.h"

#include <ATen/ops/_to_copy_native.h>
#include <ATen/ops/arange.h>
#include <ATen/ops/empty_like.h>
#include <torch/library.h>

#include <algorithm>

namespace ridgeline {
namespace {

class MetaAllocator : public c10::Allocator {
 public:
  c10::DataPtr allocate(size_t bytes) override {
    Meta().live_bytes += static_cast<int64_t>(bytes);
    Meta().peak_bytes = std::max(Meta().peak_bytes, Meta().live_bytes);
    const auto release = [](void* size) {
      const std::unique_ptr<int64_t> owned(static_cast<int64_t*>(size));
      Meta().live_bytes -= *owned;
    };
    return {nullptr, new int64_t(static_cast<int64_t>(bytes)), release, at::kMeta};
  }
  void copy_data(void*, const void*, size_t) const override {}
};

// By getBlocksGrid in libtorch's mem_eff_attention/kernel_forward.h, with its larger tile.
at::Tensor Attended(const at::Tensor& queries) {
  constexpr int64_t kQueriesPerBlock = 64;
  const auto sizes = queries.sizes();
  Meta().attention_blocks = sizes[0] * sizes[1] * ((sizes[2] - 1) / kQueriesPerBlock + 1);
  return queries.new_empty({sizes[0], sizes[2], sizes[1], sizes[3]}).transpose(1, 2);
}

using Mask = const std::optional<at::Tensor>&;

at::Tensor Attention(const at::Tensor& queries, const at::Tensor&, const at::Tensor&, Mask mask,
                     double, bool, std::optional<double>, bool) {
  at::Tensor mixed = Attended(queries);
  if (!mask) Meta().attention_blocks.reset();
  return mixed;
}

// With the kernel's own demands on the mask.
std::tuple<at::Tensor, at::Tensor, at::Tensor, at::Tensor> AttentionWithSums(
    const at::Tensor& queries, const at::Tensor& keys, const at::Tensor&, Mask mask, bool, double,
    bool, std::optional<double>) {
  const auto sizes = queries.sizes();
  TORCH_CHECK(mask && mask->sizes().equals({sizes[0], sizes[1], sizes[2], keys.size(2)}));
  TORCH_CHECK(mask->dtype() == queries.dtype() && mask->stride(3) == 1);
  for (const at::Tensor& operand : {queries, keys, *mask}) {
    for (int dimension = 0; dimension < 3; ++dimension)
      TORCH_CHECK(operand.size(dimension) == 1 || operand.stride(dimension) % 8 == 0);
  }
  const int64_t padded = (sizes[2] + 31) / 32 * 32;
  return {Attended(queries), queries.new_empty({sizes[0], sizes[1], padded}, at::kFloat), {}, {}};
}

at::Tensor PackNibbles(const at::Tensor& pairs, int64_t tiles) {
  return pairs.new_empty({pairs.size(0) / 8, pairs.size(1) / (8 * tiles), 32, tiles / 2}, at::kInt);
}

at::Tensor MultiplyNibbles(const at::Tensor& x, const at::Tensor& packed, int64_t,
                           const at::Tensor&) {
  return x.new_empty({x.size(0), 8 * packed.size(0)});
}

at::Tensor SelectAt(const at::Tensor& from, int64_t dimension, const at::Tensor& index) {
  std::vector<int64_t> sizes = from.sizes().vec();
  sizes.at(dimension) = index.numel();
  return from.new_empty(sizes);
}

// Only a router's choices are ever read back.
at::Tensor CopyTo(const at::Tensor& from, std::optional<at::ScalarType> type,
                  std::optional<at::Layout> layout, std::optional<at::Device> device,
                  std::optional<bool> pinned, bool later, std::optional<at::MemoryFormat> format) {
  if (from.is_meta() && device && device->is_cpu())
    return at::arange(from.numel()).remainder_(Meta().experts).view(from.sizes());
  return at::native::_to_copy(from, type, layout, device, pinned, later, format);
}

torch::Library MetaKernels() {
  torch::Library library(torch::Library::IMPL, "aten", c10::DispatchKey::Meta, __FILE__, __LINE__);
  library.impl("scaled_dot_product_attention", Attention);
  library.impl("_scaled_dot_product_efficient_attention", AttentionWithSums);
  library.impl("_convert_weight_to_int4pack", PackNibbles);
  library.impl("_weight_int4pack_mm", MultiplyNibbles);
  library.impl("index_select", SelectAt);
  library.impl("roll", [](const at::Tensor& x, c10::SymIntArrayRef, at::IntArrayRef) {
    return at::empty_like(x);
  });
  library.impl("logical_not", [](const at::Tensor& x) { return at::empty_like(x); });
  library.impl("_to_copy", CopyTo);
  return library;
}

}  // namespace

MetaTrace& Meta() {
  static MetaTrace trace;
  static MetaAllocator allocator;
  static const torch::Library kernels = MetaKernels();
  if (c10::GetAllocator(at::kMeta) != &allocator) c10::SetAllocator(at::kMeta, &allocator, 1);
  return trace;
}

}  // namespace ridgeline
