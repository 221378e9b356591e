#pragma once

#include <string_view>

#include "measure/work_cost.h"

namespace ridgeline {

// What holds a model, as far as that decides its memory.
enum class Holder {
  kLibtorchOnCpu,
  kLibtorchOnGpu,
  kGgml,
  kServer,  // llama.cpp, or another that takes a prompt in parts.
};

Holder OwnHolderOn(std::string_view backend);

struct Holding {
  Holder holder = Holder::kLibtorchOnCpu;
  double file_bytes = 0;  // Of all tensors, where a server holds a file as it is.
};

// About the most of a device's memory that a model and its work take, in the types that they are
// stored in. Loading counts only on the CPU, since it happens on the host.
double MemoryNeeded(const Architecture& model, const Formats& formats, Kernels kernels,
                    const Work& work, const Holding& holding = {});

// The same from a ledger alone, as a server such as llama.cpp holds it.
double MemoryNeeded(const CostModel& model, const Work& work);

}  // namespace ridgeline
