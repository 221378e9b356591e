#include <absl/strings/ascii.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_split.h>
#include <unistd.h>

#include <iostream>

#include "agent/cli/commands.h"
#include "agent/models/model_store.h"
#include "agent/runners/host_lock.h"
#include "agent/runners/load_request.h"
#include "common/cli/progress_line.h"
#include "common/process/runner_process.h"
#include "common/rpc/model_names.h"
#include "common/system/log.h"
#include "common/system/status.h"
#include "common/text/spelling.h"
#include "common/text/text.h"
#include "model/formats/gguf_names.h"
#include "platform/machine/host.h"
#include "platform/process/signals.h"

namespace ridgeline {
namespace {

absl::Status CheckChoice(const char* flag, const std::string& word,
                         std::span<const std::string_view> choices) {
  if (std::ranges::count(choices, word) > 0) return absl::OkStatus();
  return absl::InvalidArgumentError(
      absl::StrCat(flag, " '", word, "' is unknown; ", SuggestSpelling(word, choices)));
}

absl::StatusOr<v1::Setup> SetupOf(const GenerateOptions& options) {
  v1::Setup setup;
  ASSIGN_OR_RETURN(*setup.mutable_model(), ModelNamed(options.model));
  setup.set_precision(CanonicalPrecision(options.precision));
  setup.set_kernels(absl::AsciiStrToLower(options.kernels));
  if (!options.precision.empty()) {
    RETURN_IF_ERROR(CheckChoice("--precision", setup.precision(), kPrecisionNames));
  } else if (!IsGgufName(setup.model().location())) {
    setup.set_precision(Name(Precision::kFp32));
  }
  RETURN_IF_ERROR(CheckChoice("--kernels", setup.kernels(), kKernelsNames));
  return setup;
}

absl::StatusOr<protocol::Generated> RunModel(const GenerateOptions& options, std::stop_token stop) {
  ASSIGN_OR_RETURN(v1::Setup setup, SetupOf(options));
  ASSIGN_OR_RETURN(
      const LocalDevice local,
      ChooseDevice(DiscoverDevices(SystemFiles(), DefaultDiscovery(HostName())), options.device));
  setup.set_threads(local.device.usable_cores());
  RETURN_IF_ERROR(CheckSupport(local.device, setup));

  ProgressLine line;
  const Task task{stop, [&](const std::string& activity) { line.Show(std::nullopt, activity); }};
  ModelStore models(OptionsForOwnModels(), SystemClock());
  ASSIGN_OR_RETURN(const ObtainedModel model, models.Obtain(setup.model(), task));
  RETURN_IF_ERROR(TakeFilesPrecision(model, local.device, setup));
  protocol::Load load = LoadRequest(model.source, setup, local);
  if (!options.draft.empty()) {
    ASSIGN_OR_RETURN(const v1::Model named, ModelNamed(options.draft));
    ASSIGN_OR_RETURN(const ObtainedModel draft, models.Obtain(named, task));
    load.draft = draft.source;
    load.draft_tokens = options.draft_tokens;
  }
  task.set_activity("waiting for another agent on this machine");
  ASSIGN_OR_RETURN(const HostLock host_lock, LockHost(stop));
  task.set_activity("loading " + SubjectOf(setup));
  ASSIGN_OR_RETURN(const auto runner, RunnerProcess::Start(local.runner));
  runner->set_listener(
      [&](const auto& progress) { task.set_activity(ActivityText(progress, setup)); });
  const absl::Duration no_limit = absl::InfiniteDuration();
  RETURN_IF_ERROR(runner->Ask(load, no_limit, stop).status());
  task.set_activity("generating");
  return runner->AskFor<protocol::Generated>(protocol::Generate{options.prompt, options.new_tokens},
                                             no_limit, stop);
}

}  // namespace

absl::Status Generate(const GenerateOptions& options, Format format) {
  if (ValidUtf8(options.prompt) != options.prompt) {
    return absl::InvalidArgumentError("--prompt is not valid UTF-8; check the terminal's encoding");
  }
  SetLogThreshold(Severity::kWarning);
  ASSIGN_OR_RETURN(const protocol::Generated generated, RunModel(options, CatchInterrupts()));
  if (format == Format::kTable) {
    const bool terminal = isatty(STDOUT_FILENO) != 0;
    for (const std::string_view line : absl::StrSplit(options.prompt + generated.text, '\n')) {
      std::cout << (terminal ? Printable(line) : std::string(line)) << '\n';
    }
    return absl::OkStatus();
  }
  const auto writer =
      RowWriter::Create(format, {"prompt", "text", "prompt_token_ids", "new_token_ids"}, std::cout);
  writer->Write({options.prompt, generated.text, absl::StrJoin(generated.prompt_tokens, " "),
                 absl::StrJoin(generated.new_tokens, " ")});
  writer->Finish();
  return absl::OkStatus();
}

}  // namespace ridgeline
