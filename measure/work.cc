#include "measure/work.h"

#include <algorithm>

#include "measure/keys.h"
#include "model/names.h"

namespace ridgeline {

std::string_view Name(Kernels kernels) { return kKernelsNames.at(static_cast<size_t>(kernels)); }
std::string_view Name(Precision precision) {
  return kPrecisionNames.at(static_cast<size_t>(precision));
}

bool IsOwnPrecision(std::string_view name) { return std::ranges::count(kPrecisionNames, name) > 0; }

Precision ParsePrecision(std::string_view name) {
  return ParseName<Precision>(kPrecisionNames, name, "precision");
}
Kernels ParseKernels(std::string_view name) {
  return ParseName<Kernels>(kKernelsNames, name, "kernels");
}

int64_t TokensPerLatency(const Work& c) {
  const PhaseTraits& phase = TraitsOf(c.phase);
  return c.batch_size * (phase.times_steps    ? 1
                         : phase.makes_tokens ? c.new_tokens
                                              : c.sequence_length);
}

int64_t StepsPerRun(const Work& c) { return TraitsOf(c.phase).times_steps ? c.new_tokens : 1; }

std::optional<std::string> ContextOverflow(const Work& c, const Architecture& shape) {
  const int64_t excess = c.positions() - shape.context;
  if (excess <= 0) return std::nullopt;
  std::string others;
  for (const Key& key : Keys()) {
    if (key.adds_positions && c.*key.count > 0)
      others += Concat(" + ", key.column, " (", c.*key.count, ")");
  }
  return Concat("sequence length (", c.sequence_length, ")", others, " exceeds the ", shape.context,
                "-token context; lower ", others.empty() ? "it" : "either", " by ", excess);
}

}  // namespace ridgeline
