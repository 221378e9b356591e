#pragma once

#include <optional>

#include "engines/support/hosted_engine.h"
#include "runner/sdk/workload.h"

namespace ridgeline {

// Holds what any engine says of one case's runs against this process's own clock, and notes in the
// case's evidence what keeps them from being plain runs. Calls throw Error.
class RunAudit {
 public:
  // `evidence` must outlive it.
  RunAudit(const Work& work, bool has_draft, Evidence& evidence)
      : work_(work), has_draft_(has_draft), evidence_(evidence) {}

  // `wall_seconds` is from the request to its answer.
  void Add(const protocol::Ran& ran, double wall_seconds);

 private:
  void CheckTime(double seconds, double wall_seconds);
  void CountDrafts(const protocol::Ran& ran);

  Work work_;
  bool has_draft_;
  Evidence& evidence_;
  int64_t runs_ = 0;
  int64_t implausibly_short_runs_ = 0;
  int64_t queued_runs_ = 0;
  int64_t drafted_tokens_ = 0;
  int64_t accepted_tokens_ = 0;
};

// `audit` and `peak_bytes` must outlive it.
std::unique_ptr<Runnable> NewAuditedRuns(const Work& work, HostedEngine::Run run, RunAudit& audit,
                                         std::optional<int64_t>& peak_bytes);

}  // namespace ridgeline
