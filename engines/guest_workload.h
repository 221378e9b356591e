#pragma once

#include <map>
#include <vector>

#include "engines/guest_runs.h"
#include "engines/guest_weights.h"

namespace ridgeline {

// Gives another engine prompts and the gate, and checks what it says of each run.
class GuestWorkload : public Workload {
 public:
  // `guest` and `weights` must outlive it.
  GuestWorkload(Guest& guest, GuestWeights& weights, bool has_draft, std::vector<Work> cases)
      : guest_(guest), weights_(weights), has_draft_(has_draft), cases_(std::move(cases)) {}

  // For the largest of the cases that can run. It must come first. Only if there is one, it calls
  // `provide_files`.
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

  Guest& guest_;
  GuestWeights& weights_;
  bool has_draft_;
  std::vector<Work> cases_;
  // Both once there is room.
  ServerFacts facts_;
  std::optional<GuestPrompts> prompts_;
  std::map<size_t, RunAudit> audits_;
  std::optional<int64_t> peak_bytes_;
};

}  // namespace ridgeline
