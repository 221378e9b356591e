#pragma once

#include <functional>
#include <map>
#include <oneapi/dnnl/dnnl.hpp>
#include <tuple>

#include "runner/torch/operators.h"

namespace ridgeline {

// Matrix products through oneDNN, on weights packed once and with the epilogue fused in.
class OneDnnProducts {
 public:
  explicit OneDnnProducts(at::ScalarType type);

  // Whether oneDNN has a kernel for the type on this CPU. The rest may be called only if so.
  bool IsAvailable() const;
  // Whether that kernel lacks instructions for the type, as in bf16 on early AVX-512 CPUs. It is
  // then many times too slow.
  bool IsEmulated() const;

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

// Multiplies random bytes again at each call, with one sum over all inputs. Null where oneDNN's
// products of 8-bit numbers can overflow, which is before VNNI.
std::function<void()> OneDnnIntegerProduct(int64_t rows, int64_t in, int64_t out);

// Whether this CPU has those instructions, within ONEDNN_MAX_CPU_ISA.
bool OneDnnHas(dnnl::cpu_isa wanted);

}  // namespace ridgeline
