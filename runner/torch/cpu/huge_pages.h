#pragma once

#include <ATen/core/Tensor.h>

namespace ridgeline {

// A zeroed CPU tensor. A large one lies in cpu::AllocatePages.
at::Tensor AllocateResident(at::IntArrayRef sizes, at::ScalarType type);

}  // namespace ridgeline
