#include "agent/runners/arithmetics.h"

#include "agent/engines/engine_model.h"

namespace ridgeline {

std::vector<std::string> ArithmeticsOf(const LocalDevice& through, const protocol::Load& load,
                                       std::string_view prober) {
  if (prober == "cpu") return {};
  const Precision precision = load.setup.precision;
  const bool is_quantized = IsQuantized(precision);
  const bool on_vulkan = load.setup.backend == "vulkan";
  const std::string_view widened = prober == "vulkan" ? "fp16" : "bf16";
  std::vector<std::string> names = {std::string(is_quantized ? widened : Name(precision))};

  if (!through.traits().is_hosted) {
    // ggml cannot be told to sum experts' products in fp32.
    if (on_vulkan && precision != Precision::kFp32 && load.model.shape.experts > 0)
      names.emplace_back(kFp16SumsArithmetic);
    return names;
  }
  if (is_quantized) names.emplace_back(kInt8Arithmetic);
  // A runner says how it computes. llama.cpp takes what is fastest, and any server may be that.
  if (!through.traits().is_server) return names;
  if (precision == Precision::kFp32 && !on_vulkan) {
    names.emplace_back(kTf32Arithmetic);
  } else if (precision != Precision::kBf16 && precision != Precision::kTf32) {
    names.emplace_back(kFp16SumsArithmetic);
  }
  return names;
}

}  // namespace ridgeline
