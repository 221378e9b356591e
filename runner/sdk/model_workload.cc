#include "runner/sdk/model_workload.h"

#include <cmath>

#include "model/error.h"
#include "model/text/prompts.h"
#include "runner/sdk/gate.h"
#include "runner/sdk/phases.h"

namespace ridgeline {
namespace {

class ModelWorkload : public Workload {
 public:
  ModelWorkload(LoadedModel loaded, std::vector<Work> cases)
      : loaded_(std::move(loaded)), cases_(std::move(cases)), prompts_(cases_.size()) {}

  size_t size() const override { return cases_.size(); }

  void Check(size_t index, Evidence& evidence) override {
    const Work& c = cases_[index];
    if (const auto overflow = ContextOverflow(c, loaded_.shape))
      throw Error(Fault::kInvalid, *overflow);
    prompts_[index] =
        SyntheticPrompts(loaded_.tokenizer, loaded_.shape.vocab, c.batch_size, c.prompt_end());
    const double error = loaded_.logit_error(c, prompts_[index]);
    if (std::isfinite(error)) evidence.logit_error = error;
    CheckLogitError(error, loaded_.formats);
    if (loaded_.shape.expert_layers() == 0) return;
    const RoutedExperts routed = CountExperts(loaded_.model, loaded_.shape, c, prompts_[index]);
    evidence.conditions[kPromptExperts] = routed.prompt;
    if (routed.step > 0) evidence.conditions[kStepExperts] = routed.step;
  }

  std::unique_ptr<Runnable> Start(size_t index) override {
    return std::make_unique<Trial>(loaded_.model, cases_[index], prompts_[index]);
  }

  void ResetPeakDeviceMemory() override { loaded_.model.ResetPeakDeviceMemory(); }
  std::optional<int64_t> PeakDeviceMemoryBytes() override {
    return loaded_.model.PeakDeviceMemoryBytes();
  }

 private:
  LoadedModel loaded_;
  std::vector<Work> cases_;
  std::vector<std::vector<Token>> prompts_;
};

}  // namespace

std::unique_ptr<Workload> NewModelWorkload(LoadedModel loaded, std::vector<Work> cases) {
  return std::make_unique<ModelWorkload>(std::move(loaded), std::move(cases));
}

}  // namespace ridgeline
