#pragma once

#include <functional>

#include "coordinator/analysis/evidence.h"
#include "coordinator/experiments/experiments.h"

// Each takes the good rows of one sweep on one device, and gives the experiments of its kind.
namespace ridgeline::experiments {

using Found = std::vector<Experiment>;

Found Fusion(const Rows& rows, Evidence& details);
Found Precisions(const Rows& rows, Evidence& details);
Found Cores(const Rows& rows, Evidence& details);
Found Batching(const Rows& rows, Evidence& details);
Found Pruning(const Rows& rows, Evidence& details);
Found Speculation(const Rows& rows, Evidence& details);
Found Sparsities(const Rows& rows, Evidence& details);
Found Training(const Rows& rows, Evidence& details);
Found PowerLimits(const Rows& rows, Evidence& details);
Found LatencyHiding(const Rows& rows, Evidence& details);
Found HardwareCounters(const Rows& rows, Evidence& details);

// Groups the rows that differ in no part of their setup but `varied`: model, precision, kernels or
// threads. With an empty name, in none.
std::vector<Rows> SetupsVarying(const Rows& rows, std::string_view varied);

// The groups of two or more rows that do the same work.
std::vector<Rows> LikeWork(const Rows& rows);

// The setup in words, without that part.
std::string SetupWithout(const ResultRow& row, std::string_view varied);

// How many times as fast `row` is as `base`. As in `compare`, round by round if they took turns.
double Speedup(const ResultRow& row, const ResultRow& base, Evidence& details);

// Of outcomes that are speed-ups: "3.10× as fast in decode 128×1 (memory-bound), down to 1.02× in
// …". `each` may add to what is said of an outcome.
std::string SpeedupRange(const std::vector<Outcome>& outcomes,
                         const std::function<std::string(const Outcome&)>& each);

}  // namespace ridgeline::experiments
