#pragma once

#include <ggml-cpp.h>

#include <cstdint>
#include <initializer_list>
#include <span>
#include <vector>

#include "measure/formats.h"
#include "model/error.h"
#include "runner/ggml/vulkan_listing.h"

namespace ridgeline {

// ggml's back end on one Vulkan device. ggml reads its settings from the environment once, so a
// process can open only one.
class VulkanDevice {
 public:
  struct Options {
    // ggml's default, under which even fp32 products round their inputs.
    bool round_to_fp16 = false;
    bool fuse = true;
    bool multiplies_integers = false;  // Quantized products then round their inputs to 8 bits.
  };

  VulkanDevice(const VulkanPlace& place, const Options& options);

  ggml_backend_t backend() const { return backend_.get(); }
  // Does not wait. Throws Error; if that is for lack of scratch memory, the device stays usable.
  void Submit(ggml_cgraph* graph) const;
  void Synchronize() const { ggml_backend_synchronize(backend()); }

  bool rounds_to_fp16() const { return rounds_to_fp16_; }
  double tick_seconds() const { return tick_seconds_; }
  int64_t max_tensor_bytes() const { return max_tensor_bytes_; }
  // Of the options, what ggml found the device able to do.
  bool has_fp16() const { return has_fp16_; }
  bool multiplies_integers() const { return multiplies_integers_; }

  // A driver resets a GPU that spends seconds on one submission, and ggml sizes them by weights.
  double max_submit_flops() const { return max_submit_flops_; }
  void set_max_submit_flops(double flops) { max_submit_flops_ = flops; }

 private:
  mutable ggml_backend_ptr backend_;
  bool rounds_to_fp16_;
  double tick_seconds_;
  int64_t max_tensor_bytes_;
  double max_submit_flops_ = 1e15;
  bool has_fp16_ = false;
  bool multiplies_integers_ = false;
};

// For set_max_submit_flops, from the device's FLOP/s, or 0 if that is unknown. It is a power of
// two, so that noise seldom changes where passes are cut.
double SubmitFlopsFor(double flops_per_second, std::string_view vendor);

// Room for the descriptions of this many tensors, and no data.
ggml_context_ptr NewContext(size_t tensors, size_t extra_bytes = 0);

// Tensors that keep their device memory. Declare them all, then Allocate. Sizes are in ggml's
// order, the innermost first.
class TensorStore {
 public:
  explicit TensorStore(size_t most_tensors) : context_(NewContext(most_tensors)) {}

  ggml_tensor* Declare(ggml_type type, std::initializer_list<int64_t> sizes);

  // Fills them with zeros. Throws Error if the device has no room.
  void Allocate(const VulkanDevice& device);

  int64_t bytes() const;

 private:
  ggml_context_ptr context_;
  ggml_backend_buffer_ptr buffer_;
};

// How matrices are stored, or in GGUF's precisions most of them. Q8_0 is also what
// measure/quantization.h describes.
inline ggml_type MatrixType(Precision precision) {
  switch (precision) {
    case Precision::kQ4_0:
      return GGML_TYPE_Q4_0;
    case Precision::kQ4KM:
      return GGML_TYPE_Q4_K;
    case Precision::kQ8_0:
    case Precision::kInt8:
      return GGML_TYPE_Q8_0;
    case Precision::kFp16:
      return GGML_TYPE_F16;
    case Precision::kFp32:
      return GGML_TYPE_F32;
    case Precision::kTf32:
    case Precision::kBf16:
      break;
  }
  throw Error(Fault::kUnsupported, "Vulkan has no ", Name(precision), " kernels");
}

inline ggml_type CacheType(KvType type) {
  switch (type) {
    case KvType::kFp32:
      return GGML_TYPE_F32;
    case KvType::kFp16:
      return GGML_TYPE_F16;
    case KvType::kQ8_0:
      return GGML_TYPE_Q8_0;
    case KvType::kBf16:
      break;
  }
  throw Error(Fault::kUnsupported, "Vulkan has no KV cache in ", Name(type));
}

std::vector<std::byte> EncodeRows(std::span<const float> values, ggml_type type, int64_t columns);

// Fills whole rows of a tensor of any of those types from the host.
void UploadFloats(std::span<const float> values, ggml_tensor* tensor, int64_t first_row = 0);

// Throws the Error for an allocation that the device refused.
[[noreturn]] void ThrowOutOfDeviceMemory();

}  // namespace ridgeline
