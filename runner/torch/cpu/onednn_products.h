#pragma once

#include <map>
#include <oneapi/dnnl/dnnl.hpp>
#include <tuple>

#include "runner/torch/operators.h"

namespace ridgeline {

// Matrix products through oneDNN, on weights packed once and with the epilogue fused in.
class OneDnnProducts {
 public:
  // Its calls need cpu::OneDnnMultiplies.
  explicit OneDnnProducts(dnnl::memory::data_type type) : type_(type) {}

  // Sets `packing` too, if cpu::Multiply can read oneDNN's layout.
  Linear Pack(const at::Tensor& weight);

  // It leaves a gated product ungated.
  void Multiply(const at::Tensor& x, const Linear& linear, const at::Tensor& into);

 private:
  // A compiled kernel with its arguments, whose addresses are set before each use.
  struct Kernel {
    dnnl::primitive primitive;
    std::unordered_map<int, dnnl::memory> arguments;
  };

  dnnl::memory::desc Rows(int64_t rows, int64_t width) const;
  dnnl::memory::desc PackedLayout(int64_t in, int64_t out) const;
  Kernel& KernelFor(int64_t rows, const Linear& linear);

  dnnl::memory::data_type type_;
  dnnl::engine engine_{dnnl::engine::kind::cpu, 0};
  dnnl::stream stream_{engine_};
  std::map<std::tuple<int64_t, int64_t, int64_t, bool, Epilogue, double>, Kernel> kernels_;
};

}  // namespace ridgeline
