#pragma once

#include <ATen/core/Tensor.h>
#include <ATen/ops/from_blob.h>

#include <memory>
#include <vector>

#include "model/tensor_source.h"

namespace ridgeline {

template <typename T>
at::Tensor OnHost(std::vector<T> values, at::IntArrayRef sizes) {
  const auto owned = std::make_shared<std::vector<T>>(std::move(values));
  return at::from_blob(
      owned->data(), sizes, [owned](void*) {}, sizeof(T) == 1 ? at::kByte : at::kFloat);
}

// A source's numbers as ATen's tensors. The source must outlive it.
class HostWeights {
 public:
  HostWeights(const TensorSource& source)  // NOLINT(google-explicit-constructor)
      : source_(source) {}
  virtual ~HostWeights() = default;

  const TensorSource& source() const { return source_; }

  // With the rows of each after those of the last.
  virtual at::Tensor Floats(const std::vector<TensorId>& ids, at::IntArrayRef sizes) const {
    return OnHost(ReadFloats(source_, ids), sizes);
  }

 private:
  const TensorSource& source_;
};

}  // namespace ridgeline
