#include "agent/runners/loading.h"

#include "agent/runners/load_request.h"
#include "common/rpc/conversions.h"
#include "common/system/status.h"
#include "common/text/key_values.h"
#include "common/text/prompts_file.h"
#include "measure/quantization.h"
#include "measure/setup.h"

namespace ridgeline {

Waiting NarratedWaiting(const Execution& execution, const LeasedSetup& leased) {
  Waiting waiting = execution.Patient();
  waiting.patience += absl::Seconds(MatrixWeights(leased.load.model.shape) / 5e6);
  if (leased.through->engine)
    waiting.patience += absl::Seconds(leased.through->engine->start_seconds);
  waiting.hear = [&execution, &leased](const protocol::Event& event) {
    if (const auto* progress = std::get_if<protocol::Progressed>(&event))
      execution.task.set_activity(ActivityText(*progress, leased.setup));
  };
  return waiting;
}

absl::Status LoadSetup(const Execution& execution, LeasedSetup& leased, double device_flops) {
  RunnerCommand command = leased.setup.settings().empty()
                              ? leased.through->runner
                              : leased.through->runner_with(SettingsIn(leased.setup.settings()));
  if (device_flops > 0 && !leased.through->traits().is_hosted &&
      leased.load.setup.backend == "vulkan")
    command.environment[kDeviceFlopsVariable] = absl::StrCat(device_flops);
  RETURN_IF_ERROR(execution.Start(leased.runner, command));
  execution.task.set_activity("loading " + SubjectOf(leased.setup));
  const absl::StatusOr<protocol::Loaded> found =
      leased.runner->Load(leased.load, NarratedWaiting(execution, leased));
  if (!found.ok()) return WithContext(found.status(), "cannot load " + SubjectOf(leased.setup));
  leased.base.mutable_conditions()->insert(found->conditions.begin(), found->conditions.end());
  if (found->perplexity) leased.base.set_perplexity(*found->perplexity);
  const auto& facts = leased.through->device.facts();
  if (!found->blocks.empty()) leased.base.set_quantization(found->blocks);
  if (!found->blocks.empty() && facts.contains(kBlockProductsFact))
    absl::StrAppend(leased.base.mutable_quantization(), " ", facts.at(kBlockProductsFact));
  if (leased.through->engine && leased.load.setup.precision == Precision::kInt8 &&
      facts.contains(kQuantizationFact))
    leased.base.set_quantization(facts.at(kQuantizationFact));
  return absl::OkStatus();
}

static absl::Status PassOnPrompts(const Execution& execution, LeasedSetup& leased) {
  const std::string& label = leased.setup.prompts();
  std::string whole;
  for (int part = 0; part < kMostPromptsParts; ++part) {
    ASSIGN_OR_RETURN(const std::string text, execution.fetch_prompts(label, part));
    if (text.empty()) break;
    whole += text;
    RETURN_IF_ERROR(leased.runner->Tell(protocol::Prompts{text, part == 0}, execution.Patient()));
  }
  if (label.ends_with(PromptsDigest(whole))) return absl::OkStatus();
  return absl::FailedPreconditionError("the coordinator does not have all of " + label +
                                       "; submit the sweep again");
}

absl::Status PrepareCases(const Execution& execution, LeasedSetup& leased) {
  if (!leased.setup.prompts().empty()) RETURN_IF_ERROR(PassOnPrompts(execution, leased));
  protocol::Prepare request{.sampling = SamplingOf(execution.lease.method())};
  for (const v1::Attempt& attempt : leased.pending) {
    if (!HasModel(leased.setup)) {
      request.matmuls.push_back(
          {ParseMatmulKernel(leased.setup.kernels()), attempt.work().warps()});
    } else {
      request.cases.push_back(FromProto(attempt.work()));
    }
  }
  ASSIGN_OR_RETURN(const protocol::Prepared found,
                   leased.runner->Prepare(request, NarratedWaiting(execution, leased)));
  if (!found.engine_version.empty()) leased.base.set_engine_version(found.engine_version);
  if (found.perplexity) leased.base.set_perplexity(*found.perplexity);
  if (!found.ledger.empty()) {
    leased.ledger = ParseLedger(found.ledger);
    leased.base.mutable_shape()->set_ledger(found.ledger);
  }
  leased.base.mutable_conditions()->insert(found.conditions.begin(), found.conditions.end());
  for (const std::string& flag : found.flags) leased.base.add_flags(flag);
  return absl::OkStatus();
}

}  // namespace ridgeline
