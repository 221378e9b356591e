#pragma once

#include <ATen/core/Tensor.h>

namespace ridgeline {

// A zeroed CPU tensor whose pages are already mapped, so that no timed run pays for page faults.
// A large one asks for transparent huge pages, which spare the TLB. Throws std::bad_alloc.
at::Tensor AllocateResident(at::IntArrayRef sizes, at::ScalarType type);

}  // namespace ridgeline
