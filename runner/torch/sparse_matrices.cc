#include "runner/torch/sparse_matrices.h"

#include <ATen/Context.h>
#include <ATen/ops/_cslt_compress.h>
#include <ATen/ops/_cslt_sparse_mm.h>
#include <ATen/ops/_sparse_csr_tensor_unsafe.h>
#include <ATen/ops/addmm.h>
#include <ATen/ops/addmv.h>
#include <ATen/ops/constant_pad_nd.h>

#include "measure/sparsity.h"

namespace ridgeline {
namespace {

// `matrix` is [out, in], on the host.
Linear InCompressedRows(const at::Tensor& matrix, const at::TensorOptions& options) {
  const at::Tensor found = matrix.contiguous().to_sparse_csr();
  const at::Tensor starts = found.crow_indices().to(options.dtype(at::kInt));
  const at::Tensor columns = found.col_indices().to(options.dtype(at::kInt));
  const at::Tensor values = found.values().to(options);
  const at::Tensor sparse = at::_sparse_csr_tensor_unsafe(starts, columns, values, matrix.sizes(),
                                                          options.layout(at::kSparseCsr));
  const auto product = [sparse](const at::Tensor& x) {
    at::Tensor result = x.new_zeros({sparse.size(0), x.size(0)});
    if (x.size(0) == 1) {
      result.view(-1).addmv_(sparse, x[0], 0);
    } else {
      at::addmm_out(result, result, sparse, x.t().contiguous(), 0);
    }
    return result.t().contiguous();
  };
  return {
      .product = product,
      .packed_bytes = static_cast<int64_t>(starts.nbytes() + columns.nbytes() + values.nbytes())};
}

Linear ForSparseTensorCores(const at::Tensor& matrix, const at::TensorOptions& options) {
  constexpr int64_t kTile = 16;
  if (matrix.size(0) % kTile != 0 || matrix.size(1) % kTile != 0)
    throw Error(Fault::kUnsupported, "2:4 on a GPU needs widths that are multiples of ", kTile);
  at::Tensor compressed;
  try {
    compressed = at::_cslt_compress(matrix.contiguous().to(options));
  } catch (const c10::OutOfMemoryError&) {
    throw;
  } catch (const c10::Error& error) {
    throw Error(Fault::kUnsupported,
                "2:4 needs Ampere or later, and a libtorch with cuSPARSELt, such as pip's: ",
                error.what_without_backtrace());
  }
  const auto product = [compressed](const at::Tensor& x) {
    const at::Tensor padded =
        at::constant_pad_nd(x, {0, 0, 0, (kTile - x.size(0) % kTile) % kTile});
    return at::_cslt_sparse_mm(compressed, padded.t()).t().narrow(0, 0, x.size(0)).contiguous();
  };
  // Half of the numbers, each with an index of two bits.
  return {.product = product, .packed_bytes = matrix.numel() + matrix.numel() / 8};
}

}  // namespace

Packer SparsePacker(std::string_view sparsity, const at::TensorOptions& options) {
  if (sparsity.empty()) return {};
  const bool on_cpu = options.device().is_cpu();
  const bool is_fp32 = options.dtype() == at::kFloat;
  if (on_cpu && !(is_fp32 && at::hasMKL()))
    throw Error(Fault::kUnsupported,
                "the CPU's sparse products need fp32, and a libtorch with MKL");
  const bool on_tensor_cores = !on_cpu && sparsity == kTwoOfFour;
  if (on_tensor_cores && is_fp32)
    throw Error(Fault::kUnsupported, "2:4 on a GPU needs fp16 or bf16");
  const auto pack = [=](const HostLinear& host) -> std::optional<Linear> {
    if (!IsPruned(host.part)) return std::nullopt;
    Linear linear =
        (on_tensor_cores ? ForSparseTensorCores : InCompressedRows)(host.weight.t(), options);
    if (host.bias.defined()) linear.bias = host.bias.to(options);
    linear.in = host.weight.size(0);
    linear.out = host.weight.size(1);
    linear.epilogue = host.epilogue;
    return linear;
  };
  return {pack};
}

}  // namespace ridgeline
