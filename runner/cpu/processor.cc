#include "runner/cpu/processor.h"

#include <omp.h>
#include <sys/mman.h>

#include <cstdlib>

#include "measure/formats.h"
#include "model/error.h"

namespace ridgeline::cpu {

Vectors WidestVectors() {
  const char* const variable = std::getenv("ATEN_CPU_CAPABILITY");
  const std::string_view limit = variable != nullptr ? variable : "";
  if (limit == "default" || !__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma"))
    return Vectors::kBaseline;
  const bool has_avx512 = __builtin_cpu_supports("avx512vl") &&
                          __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512dq");
  return has_avx512 && limit != "avx2" ? Vectors::kAvx512 : Vectors::kAvx2;
}

// Its values are masks, of which a later instruction set's holds each earlier one's.
bool OneDnnHas(dnnl::cpu_isa wanted) {
  const auto mask = static_cast<unsigned>(wanted);
  return (static_cast<unsigned>(dnnl::get_effective_cpu_isa()) & mask) == mask;
}

std::string OneDnnVersion() {
  const dnnl_version_t& onednn = *dnnl_version();
  return Concat("oneDNN ", onednn.major, ".", onednn.minor, ".", onednn.patch);
}

dnnl::memory::data_type OneDnnTypeOf(Precision precision) {
  using enum dnnl::memory::data_type;
  return precision == Precision::kBf16 ? bf16 : precision == Precision::kFp16 ? f16 : f32;
}

bool OneDnnMultiplies(Precision precision) {
  using Tag = dnnl::memory::format_tag;
  const dnnl::memory::desc rows({256, 64}, OneDnnTypeOf(precision), Tag::ab);
  return !IsQuantized(precision) &&
         dnnl::matmul::primitive_desc({dnnl::engine::kind::cpu, 0}, rows,
                                      {{64, 64}, OneDnnTypeOf(precision), Tag::any}, rows, {},
                                      /*allow_empty=*/true);
}

bool OneDnnMultipliesNatively(Precision precision) {
  const dnnl::cpu_isa isa = dnnl::get_effective_cpu_isa();
  const bool is_early = isa == dnnl::cpu_isa::avx512_core || isa == dnnl::cpu_isa::avx512_core_vnni;
  return OneDnnMultiplies(precision) && !(precision == Precision::kBf16 && is_early);
}

std::vector<Precision> Precisions() {
  std::vector<Precision> precisions = {Precision::kFp32};
  if (WidestVectors() != Vectors::kBaseline) precisions.push_back(Precision::kFp16);
  if (OneDnnMultiplies(Precision::kBf16)) precisions.push_back(Precision::kBf16);
  precisions.push_back(Precision::kInt8);
  if (WidestVectors() != Vectors::kBaseline)
    precisions.insert(precisions.end(), {Precision::kQ8_0, Precision::kQ4_0, Precision::kQ4KM});
  return precisions;
}

// OMP_DYNAMIC or OMP_THREAD_LIMIT could otherwise give a case fewer threads than its row says.
void UseThreads(int threads) {
  if (threads < 1) throw Error(Fault::kInvalid, "threads must be at least 1");
  omp_set_num_threads(threads);
  omp_set_dynamic(0);
  int started = 0;
#pragma omp parallel reduction(+ : started)
  ++started;
  if (started == threads) return;
  throw Error(Fault::kUnsupported, "OpenMP started ", started, " of ", threads,
              " threads; unset OMP_THREAD_LIMIT for the agent, or lower `threads`");
}

std::shared_ptr<char> AllocatePages(size_t bytes) {
  constexpr size_t kHugePage = 2 << 20;
  constexpr size_t kPage = 4096;
  const size_t mapped = bytes + kHugePage;
  void* const mapping =
      mmap(nullptr, mapped, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mapping == MAP_FAILED) throw std::bad_alloc();
  void* data = mapping;
  size_t space = mapped;
  std::align(kHugePage, bytes, data, space);
  // Only whole huge pages, so that the resident set stays what the caller needs.
  madvise(data, bytes / kHugePage * kHugePage, MADV_HUGEPAGE);
  for (size_t offset = 0; offset < bytes; offset += kPage) {
    static_cast<volatile char*>(data)[offset] = 0;
  }
  return {static_cast<char*>(data), [mapping, mapped](char*) { munmap(mapping, mapped); }};
}

}  // namespace ridgeline::cpu
