#pragma once

#include <ATen/core/Tensor.h>
#include <ATen/ops/from_blob.h>

#include <span>
#include <vector>

#include "model/text/tokenizer.h"

namespace ridgeline {

// A view, which must only be read.
inline at::Tensor HostTensor(std::span<const Token> tokens) {
  return at::from_blob(const_cast<Token*>(tokens.data()), {std::ssize(tokens)}, at::kInt);
}

template <typename T>
std::vector<T> ToVector(const at::Tensor& tensor) {
  std::vector<T> values(tensor.numel());
  at::from_blob(values.data(), tensor.sizes(), c10::CppTypeToScalarType<T>::value).copy_(tensor);
  return values;
}

}  // namespace ridgeline
