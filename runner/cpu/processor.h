#pragma once

#include <oneapi/dnnl/dnnl.hpp>

#include <memory>
#include <string>
#include <vector>

#include "measure/work.h"

// What this CPU can do, and how a process takes hold of it.
namespace ridgeline::cpu {

enum class Vectors { kBaseline, kAvx2, kAvx512 };

// The widest that it has. ATEN_CPU_CAPABILITY lowers that, as it does for libtorch.
Vectors WidestVectors();

// Whether it has those instructions, within ONEDNN_MAX_CPU_ISA.
bool OneDnnHas(dnnl::cpu_isa wanted);
std::string OneDnnVersion();
dnnl::memory::data_type OneDnnTypeOf(Precision precision);

// Whether oneDNN, and so stock libtorch, has a matrix kernel for the precision.
bool OneDnnMultiplies(Precision precision);
// And whether that has instructions for the type. Early AVX-512 CPUs emulate bf16, far too slowly.
bool OneDnnMultipliesNatively(Precision precision);

// Those that the tuned kernels compute in.
std::vector<Precision> Precisions();

// Has OpenMP run exactly that many from now on, or throws Error.
void UseThreads(int threads);

// Zeros whose pages are already mapped, so that no timed run pays for page faults. It asks for
// transparent huge pages, which spare the TLB. Throws std::bad_alloc.
std::shared_ptr<char> AllocatePages(size_t bytes);

}  // namespace ridgeline::cpu
