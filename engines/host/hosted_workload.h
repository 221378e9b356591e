#pragma once

#include <map>
#include <vector>

#include "common/text/prompts_file.h"
#include "engines/host/audited_runs.h"
#include "engines/host/hosted_weights.h"

namespace ridgeline {

// Gives another engine prompts and the gate, and checks what it says of each run.
class HostedWorkload : public Workload {
 public:
  // `hosted` and `weights` must outlive it.
  HostedWorkload(HostedEngine& hosted, HostedWeights& weights, bool has_draft,
                 std::vector<Work> cases, std::vector<PromptEntry> entries)
      : hosted_(hosted),
        weights_(weights),
        has_draft_(has_draft),
        cases_(std::move(cases)),
        entries_(std::move(entries)) {}

  // It must come first. If any case can run, it calls `provide_files` and fits the largest.
  protocol::Prepared MakeRoom(const std::function<void()>& provide_files);

  size_t size() const override { return cases_.size(); }
  void Check(size_t index, Evidence& evidence) override;
  std::unique_ptr<Runnable> Start(size_t index) override;
  void ResetPeakDeviceMemory() override { peak_bytes_.reset(); }
  std::optional<int64_t> PeakDeviceMemoryBytes() override { return peak_bytes_; }

  // Emits all that answers the request. Throws only if the engine is lost.
  void Serve(const protocol::Serve& request, Meter& meter,
             const std::function<void(const protocol::Event&)>& emit);

 private:
  void Admit(const Work& work) const;

  HostedEngine& hosted_;
  HostedWeights& weights_;
  bool has_draft_;
  std::vector<Work> cases_;
  std::vector<PromptEntry> entries_;  // Of the user's file of prompts.
  // Both once there is room.
  ServerFacts facts_;
  std::optional<PromptWriter> prompts_;
  std::map<size_t, RunAudit> audits_;
  std::optional<int64_t> peak_bytes_;
};

}  // namespace ridgeline
