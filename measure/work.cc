#include "measure/work.h"

#include "model/names.h"

namespace ridgeline {

std::string_view Name(Phase phase) { return kPhaseNames.at(static_cast<size_t>(phase)); }
std::string_view Name(Kernels kernels) { return kKernelsNames.at(static_cast<size_t>(kernels)); }
std::string_view Name(Precision precision) {
  return kPrecisionNames.at(static_cast<size_t>(precision));
}

Phase ParsePhase(std::string_view name) { return ParseName<Phase>(kPhaseNames, name, "phase"); }
Precision ParsePrecision(std::string_view name) {
  return ParseName<Precision>(kPrecisionNames, name, "precision");
}
Kernels ParseKernels(std::string_view name) {
  return ParseName<Kernels>(kKernelsNames, name, "kernels");
}

bool ProducesTokens(Phase phase) { return phase == Phase::kDecode || phase == Phase::kGenerate; }

int64_t TokensPerLatency(const Work& c) {
  if (c.phase == Phase::kDecode) return c.batch_size;
  return c.batch_size * (c.phase == Phase::kGenerate ? c.new_tokens : c.sequence_length);
}

int64_t StepsPerRun(const Work& c) { return c.phase == Phase::kDecode ? c.new_tokens : 1; }

std::optional<std::string> ContextOverflow(const Work& c, const Architecture& shape) {
  const int64_t excess = c.sequence_length + c.new_tokens - shape.context;
  if (excess <= 0) return std::nullopt;
  const bool generates = c.new_tokens > 0;
  return Concat("sequence length (", c.sequence_length, ")",
                generates ? Concat(" + new_tokens (", c.new_tokens, ")") : "", " exceeds the ",
                shape.context, "-token context; lower ", generates ? "either" : "it", " by ",
                excess);
}

}  // namespace ridgeline
