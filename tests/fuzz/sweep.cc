#include "coordinator/sweep/sweep_file.h"
#include "tests/fuzz/fuzzing.h"

namespace ridgeline {

void Fuzz(const std::string& input) {
  const absl::StatusOr<v1::Plan> plan = ParseSweep(input, "fuzz.yaml");
  if (plan.ok()) {
    // It must survive the wire, which refuses text that is not UTF-8.
    const bool sendable = v1::Plan().ParseFromString(plan->SerializeAsString());
    if (!sendable || plan->cases().empty() || plan->cases_size() > kMaxCases) std::abort();
  } else if (!absl::IsInvalidArgument(plan.status()) ||
             !plan.status().message().starts_with("fuzz.yaml")) {
    std::abort();
  }
}

}  // namespace ridgeline
