#include "runner/ggml/vulkan_device.h"

#include <ggml-vulkan.h>
#include <vulkan/vulkan.h>

#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <string>
#include <system_error>

namespace ridgeline {
namespace {

// Any value turns one of ggml's switches on.
void Switch(const char* name, bool on) { on ? setenv(name, "1", 1) : unsetenv(name); }

// ggml tells only in its log what it will use of a device.
std::string& Abilities() {
  static std::string line;
  return line;
}

void HearLog(ggml_log_level level, const char* text, void*) {
  if (level == GGML_LOG_LEVEL_WARN || level == GGML_LOG_LEVEL_ERROR) std::fputs(text, stderr);
  if (std::strstr(text, "| int dot: ") != nullptr) Abilities() = text;
}

}  // namespace

VulkanDevice::VulkanDevice(const VulkanPlace& place, const Options& options)
    : rounds_to_fp16_(options.round_to_fp16),
      tick_seconds_(place.tick_seconds),
      max_tensor_bytes_(place.max_tensor_bytes) {
  ggml_log_set(HearLog, nullptr);
  setenv("GGML_VK_VISIBLE_DEVICES", std::to_string(place.index).c_str(), 1);
  Switch("GGML_VK_DISABLE_F16", !options.round_to_fp16);
  // These kernels take fp16 inputs whatever that switch says, and come before those for integers.
  for (const char* name : {"GGML_VK_DISABLE_COOPMAT", "GGML_VK_DISABLE_COOPMAT2"}) {
    Switch(name, !options.round_to_fp16 || !place.has_matrix_cores || options.multiplies_integers);
  }
  Switch("GGML_VK_DISABLE_INTEGER_DOT_PRODUCT", !options.multiplies_integers);
  Switch("GGML_VK_DISABLE_FUSION", !options.fuse);
  // With either, a row would claim device memory that it did not run from.
  Switch("GGML_VK_ALLOW_SYSMEM_FALLBACK", false);
  Switch("GGML_VK_PREFER_HOST_MEMORY", false);
  Switch("GGML_VK_PERF_LOGGER", false);  // It waits after every kernel.
  if (ggml_backend_vk_get_device_count() != 1) {
    throw Error(Fault::kInternal, "ggml cannot open this Vulkan device; update its driver");
  }
  backend_.reset(ggml_backend_vk_init(0));
  has_fp16_ = Abilities().find("| fp16: 1") != std::string::npos;
  multiplies_integers_ = Abilities().find("| int dot: 1") != std::string::npos;
}

double SubmitFlopsFor(double flops_per_second, std::string_view vendor) {
  if (!(flops_per_second > 0)) return 0x1p34;  // As for a Radeon 780M.
  // amdgpu resets after 2 s, and a small Radeon runs deep attention far below its products' rate.
  const double seconds = vendor != "amd" ? 0.05 : flops_per_second < 10e12 ? 0.005 : 0.02;
  return std::exp2(std::floor(std::log2(flops_per_second * seconds)));
}

void VulkanDevice::Submit(ggml_cgraph* graph) const {
  ggml_status status = GGML_STATUS_ALLOC_FAILED;
  try {
    status = ggml_backend_graph_compute_async(backend(), graph);
  } catch (const std::system_error& error) {
    const int code = error.code().value();
    if (code != VK_ERROR_OUT_OF_DEVICE_MEMORY && code != VK_ERROR_OUT_OF_HOST_MEMORY) throw;
    // It has half a command buffer, and would ask for as much again. Tensors outlive it.
    backend_.reset(ggml_backend_vk_init(0));
  }
  if (status == GGML_STATUS_ALLOC_FAILED) ThrowOutOfDeviceMemory();
  if (status != GGML_STATUS_SUCCESS) throw Error(Fault::kEngineLost, ggml_status_to_string(status));
}

ggml_context_ptr NewContext(size_t tensors, size_t extra_bytes) {
  return ggml_context_ptr(
      ggml_init({.mem_size = tensors * ggml_tensor_overhead() + extra_bytes, .no_alloc = true}));
}

ggml_tensor* TensorStore::Declare(ggml_type type, std::initializer_list<int64_t> sizes) {
  return ggml_new_tensor(context_.get(), type, static_cast<int>(sizes.size()), sizes.begin());
}

void TensorStore::Allocate(const VulkanDevice& device) {
  buffer_.reset(ggml_backend_alloc_ctx_tensors(context_.get(), device.backend()));
  if (!buffer_) ThrowOutOfDeviceMemory();
  ggml_backend_buffer_clear(buffer_.get(), 0);
}

int64_t TensorStore::bytes() const {
  return static_cast<int64_t>(ggml_backend_buffer_get_size(buffer_.get()));
}

std::vector<std::byte> EncodeRows(std::span<const float> values, ggml_type type, int64_t columns) {
  const int64_t rows = std::ssize(values) / columns;
  std::vector<std::byte> stored(rows * ggml_row_size(type, columns));
  ggml_quantize_chunk(type, values.data(), stored.data(), 0, rows, columns, nullptr);
  return stored;
}

void UploadFloats(std::span<const float> values, ggml_tensor* tensor, int64_t first_row) {
  const std::vector<std::byte> stored = EncodeRows(values, tensor->type, tensor->ne[0]);
  ggml_backend_tensor_set(tensor, stored.data(), first_row * tensor->nb[1], stored.size());
}

void ThrowOutOfDeviceMemory() {
  throw Error(Fault::kOutOfMemory,
              "out of device memory; use a smaller batch, sequence or model, or fp16");
}

}  // namespace ridgeline
