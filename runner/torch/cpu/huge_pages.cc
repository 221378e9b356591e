#include "runner/torch/cpu/huge_pages.h"

#include <ATen/ops/from_blob.h>
#include <ATen/ops/zeros.h>
#include <c10/util/accumulate.h>
#include <sys/mman.h>

#include <memory>
#include <new>

namespace ridgeline {

at::Tensor AllocateResident(at::IntArrayRef sizes, at::ScalarType type) {
  constexpr size_t kHugePage = 2 << 20;
  constexpr size_t kPage = 4096;
  const size_t bytes = c10::multiply_integers(sizes) * c10::elementSize(type);
  if (bytes < kHugePage) return at::zeros(sizes, type);

  const size_t mapped = bytes + kHugePage;
  void* const mapping =
      mmap(nullptr, mapped, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mapping == MAP_FAILED) throw std::bad_alloc();
  void* data = mapping;
  size_t space = mapped;
  std::align(kHugePage, bytes, data, space);
  // Only whole huge pages, so that the resident set stays what the tensor needs.
  madvise(data, bytes / kHugePage * kHugePage, MADV_HUGEPAGE);
  for (size_t offset = 0; offset < bytes; offset += kPage) {
    static_cast<volatile char*>(data)[offset] = 0;
  }
  return at::from_blob(data, sizes, [mapping, mapped](void*) { munmap(mapping, mapped); }, type);
}

}  // namespace ridgeline
