#include "runner/ggml/ggml_probes.h"

#include <algorithm>
#include <memory>

#include "model/error.h"
#include "model/split_mix.h"
#include "runner/ggml/program.h"
#include "runner/sdk/calibration.h"

namespace ridgeline {
namespace {

// Not zeros, on which a device draws less power and may clock higher.
void FillRandomly(const std::vector<ggml_tensor*>& tensors) {
  constexpr int64_t kDistinctRows = 64;  // Quantizing hundreds of megabytes would take minutes.
  SplitMix random(0);
  for (ggml_tensor* const tensor : tensors) {
    const int64_t rows = std::min(kDistinctRows, ggml_nrows(tensor));
    std::vector<float> values(rows * tensor->ne[0]);
    for (float& value : values) value = random.NextSigned();
    UploadFloats(values, tensor);
    std::vector<char> stored(ggml_nbytes(tensor));
    const size_t filled = rows * tensor->nb[1];
    ggml_backend_tensor_get(tensor, stored.data(), 0, filled);
    for (size_t at = filled; at < stored.size(); at += filled)
      std::copy_n(stored.data(), std::min(filled, stored.size() - at), &stored[at]);
    ggml_backend_tensor_set(tensor, stored.data(), 0, stored.size());
  }
}

// `operands` is kept alive for the program.
Probe Finished(Probe probe, const std::shared_ptr<TensorStore>& operands,
               const std::shared_ptr<Program>& program) {
  program->Finish();
  probe.run = [operands, program] { program->Run(); };
  return probe;
}

Probe ProductProbe(const VulkanDevice& device, ggml_type type, std::string_view arithmetic,
                   int64_t size) {
  // Enough on a fast device that submitting them does not count.
  const int64_t launches = size >= 2048 ? 4 : 1;
  const auto operands = std::make_shared<TensorStore>(2);
  ggml_tensor* const matrix = operands->Declare(type, {size, size});
  ggml_tensor* const x = operands->Declare(GGML_TYPE_F32, {size, size});
  operands->Allocate(device);
  FillRandomly({matrix, x});
  const auto program = std::make_shared<Program>(device, launches + 2);
  for (int64_t i = 0; i < launches; ++i)
    program->Append(arithmetic == kFp16SumsArithmetic ? ggml_mul_mat(program->context(), matrix, x)
                                                      : program->Product(matrix, x));
  return Finished(
      {arithmetic.empty() ? kCompute : Concat(kComputeIn, arithmetic),
       Concat("mul_mat ", size, "x", size, "x", size), 2.0 * launches * size * size * size},
      operands, program);
}

// Each waits for the one before, as a model's operators do.
Probe LaunchProbe(const VulkanDevice& device) {
  constexpr int kLaunches = 500;
  const auto operands = std::make_shared<TensorStore>(1);
  ggml_tensor* x = operands->Declare(GGML_TYPE_F32, {1});
  operands->Allocate(device);
  const auto program = std::make_shared<Program>(device, kLaunches + 1);
  for (int i = 0; i < kLaunches; ++i) x = ggml_scale(program->context(), x, 1);
  program->Append(x);
  return Finished({kLaunch, "scale 1", kLaunches}, operands, program);
}

// Products of one row with matrices, which is how decode reads its weights. A fast card reads them
// all in less time than one wait for it takes, so a run repeats them as often as fills a sample.
Probe ReadProbe(const VulkanDevice& device, ggml_type type, const MemoryLevel& level) {
  constexpr int64_t kColumns = 4096;
  const auto row_bytes = static_cast<int64_t>(ggml_row_size(type, kColumns));
  const int64_t most = std::min<int64_t>({level.probe_bytes, device.max_tensor_bytes(), 64 << 20});
  const int64_t rows = std::max<int64_t>(most / row_bytes, 1);
  std::vector<ggml_tensor*> matrices(std::max<int64_t>(level.probe_bytes / (rows * row_bytes), 1));
  const auto operands = std::make_shared<TensorStore>(matrices.size() + 1);
  for (ggml_tensor*& matrix : matrices) matrix = operands->Declare(type, {kColumns, rows});
  ggml_tensor* const x = operands->Declare(GGML_TYPE_F32, {kColumns});
  operands->Allocate(device);
  FillRandomly(matrices);
  FillRandomly({x});
  const auto repeated = [&](int64_t repeats) {
    const size_t launches = matrices.size() * repeats;
    const auto program = std::make_shared<Program>(device, 2 * launches + 1);
    for (size_t i = 0; i < launches; ++i) {
      ggml_tensor* const product = program->Product(matrices[i % matrices.size()], x);
      ggml_set_output(product);  // With memory of its own, it need not wait for the others.
      program->Append(product);
    }
    return Finished({level.name,
                     Concat("mul_mat 1x", kColumns, "x", rows, " on ", matrices.size(), ", ",
                            repeats, " times"),
                     static_cast<double>(launches * rows * row_bytes)},
                    operands, program);
  };
  return GrowingProbes(repeated, 1, 256, ProcessMeter()).back();
}

std::vector<Probe> ProductProbes(const VulkanDevice& device, ggml_type type,
                                 std::string_view arithmetic = "") {
  return GrowingProbes([&](int64_t size) { return ProductProbe(device, type, arithmetic, size); },
                       256, 4096, ProcessMeter());
}

}  // namespace

std::vector<Probe> GgmlProbesIn(std::string_view arithmetic, const VulkanDevice& device) {
  if (arithmetic == kFp16SumsArithmetic && device.has_fp16())
    return ProductProbes(device, GGML_TYPE_F16, arithmetic);
  if (arithmetic != kInt8Arithmetic || !device.multiplies_integers()) return {};
  return ProductProbes(device, GGML_TYPE_Q4_0, arithmetic);
}

std::vector<Probe> GgmlProbes(const VulkanDevice& device, Precision precision,
                              std::span<const MemoryLevel> levels) {
  const ggml_type type = MatrixType(precision);
  std::vector<Probe> probes = ProductProbes(device, type);
  probes.push_back(LaunchProbe(device));
  for (const MemoryLevel& level : levels) probes.push_back(ReadProbe(device, type, level));
  return probes;
}

}  // namespace ridgeline
