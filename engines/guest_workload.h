#pragma once

#include <vector>

#include "engines/guest.h"
#include "model/text/prompts.h"
#include "runner/sdk/process_meter.h"
#include "runner/sdk/workload.h"

namespace ridgeline {

// What it refers to must outlive the workload.
struct GuestModel {
  Guest& guest;
  Architecture shape;  // Empty if Ridgeline does not know the model.
  const Tokenizer* tokenizer = nullptr;
  const RightLogits* reference = nullptr;  // Without one, nothing is checked.
  double tolerance = 0;
  bool has_draft = false;
};

// Gives another engine the prompts and the gate of Ridgeline's own.
class GuestWorkload : public Workload {
 public:
  GuestWorkload(GuestModel model, std::vector<Work> cases)
      : model_(std::move(model)), cases_(std::move(cases)) {}

  // For the largest of the cases that can run. It must come first.
  protocol::Prepared MakeRoom();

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
  std::vector<Token> PromptsFor(const Work& work) const;
  void CountDrafts(const Work& work, Evidence& evidence) const;

  GuestModel model_;
  std::vector<Work> cases_;
  std::optional<int64_t> peak_bytes_;
};

}  // namespace ridgeline
