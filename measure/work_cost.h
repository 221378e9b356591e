#pragma once

#include "measure/formats.h"
#include "measure/work.h"
#include "model/costs.h"

namespace ridgeline {

// How many distinct experts a layer reads, in the mean, for a prompt and for a step. Where it is
// unknown it is 0, and the fewest possible are counted.
struct RoutedExperts {
  double prompt = 0;
  double step = 0;
};

// Their names among a result's conditions.
inline constexpr const char* kPromptExperts = "experts_per_prompt";
inline constexpr const char* kStepExperts = "experts_per_step";

// What a router with no favourites would use: for work that was never run.
RoutedExperts EvenRouting(const Architecture& model, const Work& work);

Cost CostOf(const Architecture& model, const Formats& formats, const Work& work,
            const RoutedExperts& routed = {});

// Of all matrix products, with any scales.
double MatrixBytes(const Architecture& model, const Formats& formats);

// The positions on which the correctness gate compares every case with the reference.
inline constexpr int64_t kGateLength = 16;

// Attention that keeps its scores takes at most this many queries at once, so that its memory grows
// no faster than the context.
inline constexpr int64_t kMostQueriesAtOnce = 1024;

// About the most memory that a runner holds while it loads the model and runs the work.
double MemoryNeeded(const Architecture& model, const Formats& formats, Kernels kernels,
                    const Work& work);

}  // namespace ridgeline
