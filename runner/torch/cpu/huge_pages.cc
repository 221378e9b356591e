#include "runner/torch/cpu/huge_pages.h"

#include <ATen/ops/from_blob.h>
#include <ATen/ops/zeros.h>
#include <c10/util/accumulate.h>

#include <memory>
#include <new>

#include "runner/cpu/processor.h"

namespace ridgeline {

at::Tensor AllocateResident(at::IntArrayRef sizes, at::ScalarType type) {
  constexpr size_t kHugePage = 2 << 20;
  const size_t bytes = c10::multiply_integers(sizes) * c10::elementSize(type);
  if (bytes < kHugePage) return at::zeros(sizes, type);

  const std::shared_ptr<char> pages = cpu::AllocatePages(bytes);
  return at::from_blob(pages.get(), sizes, [pages](void*) {}, type);
}

}  // namespace ridgeline
