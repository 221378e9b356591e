// A program that speaks the public part of the pipe protocol, such as the Transformers runner.

#include <algorithm>
#include <fstream>

#include "common/process/runner_process.h"
#include "common/system/paths.h"
#include "engines/kinds/kinds.h"
#include "engines/support/hosted_engine.h"
#include "runner/sdk/gate.h"

namespace ridgeline {
namespace {

constexpr int64_t kScoredSteps = 4;

// The same kind of work, on the reference's `length` tokens.
Work ScoredWork(Work work, int64_t length) {
  work.new_tokens = TraitsOf(work.phase).makes_tokens ? std::min(kScoredSteps, length - 1) : 0;
  work.cached_tokens = work.cached_tokens > 0 ? length / 2 : 0;
  work.sequence_length = length - work.new_tokens - work.cached_tokens;
  return work;
}

[[noreturn]] void Throw(const absl::Status& status) {
  const Fault fault = absl::IsUnimplemented(status)       ? Fault::kUnsupported
                      : absl::IsResourceExhausted(status) ? Fault::kOutOfMemory
                      : absl::IsAborted(status) || absl::IsDeadlineExceeded(status)
                          ? Fault::kEngineLost
                          : Fault::kInternal;
  throw Error(fault, status.message());
}

class PipedRunner : public HostedEngine {
 public:
  explicit PipedRunner(const Hosting& hosting)
      : engine_(hosting.engine), logits_file_(hosting.scratch / "logits") {}

  std::vector<Backend> Describe() override {
    const auto described = Ask<protocol::Described>(protocol::Describe{});
    if (described.version == protocol::kPublicVersion) return described.backends;
    throw Error(Fault::kInvalid, "it speaks version ", described.version,
                " of the runner protocol, and this agent version ", protocol::kPublicVersion,
                "; upgrade the older of the two");
  }

  void Load(const protocol::Load& request) override {
    const auto loaded = Ask<protocol::Loaded>(request, absl::Seconds(engine_.start_seconds));
    const Setup& setup = request.setup;
    replays_ = loaded.replayed;
    if (loaded.backend == setup.backend &&
        (request.as_stored || loaded.precision == Name(setup.precision)))
      return;
    throw Error(Fault::kInternal, "the engine holds the model on '", loaded.backend, "' in '",
                loaded.precision, "', and the case is for ", setup.backend, " in ",
                Name(setup.precision), "; check its installation");
  }

  std::optional<bool> replays() const override { return replays_; }

  std::optional<double> LogitError(const Work& c, const RightLogits& reference) override {
    const int64_t length = reference.length();
    const Work work = ScoredWork(c, length);
    // The last row has the second sequence, unless it is the only one.
    const auto sequence_of = [&](int64_t row) {
      return row > 0 && row == work.batch_size - 1 ? 1 : 0;
    };
    std::vector<Token> tokens;
    for (int64_t row = 0; row < work.batch_size; ++row)
      std::copy_n(&reference.tokens()[sequence_of(row) * length], length,
                  std::back_inserter(tokens));
    std::filesystem::remove(logits_file_);
    const absl::Status scored =
        process()
            .Ask(protocol::Score{work, tokens, logits_file_}, absl::InfiniteDuration(), {})
            .status();
    if (absl::IsUnimplemented(scored)) return std::nullopt;
    if (!scored.ok()) Throw(scored);

    const int64_t first = TraitsOf(work.phase).uses_cache ? work.prompt_end() - 1 : 0;
    const int64_t vocab = reference.architecture().vocab;
    std::error_code missing;
    const uintmax_t bytes = std::filesystem::file_size(logits_file_, missing);
    ConfirmCount("logits", missing ? 0 : static_cast<int64_t>(bytes / sizeof(float)),
                 2 * (length - first) * vocab);
    std::ifstream file(logits_file_, std::ios::binary);
    std::vector<float> logits(vocab);
    LogitDistance distance;
    for (const int64_t row : {int64_t{0}, work.batch_size - 1}) {
      for (int64_t at = first; at < length; ++at) {
        file.read(reinterpret_cast<char*>(logits.data()), vocab * sizeof(float));
        distance.Add(
            logits,
            std::span(reference.logits()).subspan((sequence_of(row) * length + at) * vocab, vocab));
      }
    }
    return distance.relative();
  }

  Run Start(const Work& work, const PromptWriter& prompts) override {
    const absl::Status started =
        process()
            .Ask(protocol::Start{work, prompts.Usual(work)}, absl::InfiniteDuration(), {})
            .status();
    if (!started.ok()) Throw(started);
    return [this, work] {
      const auto ran = Ask<protocol::Ran>(protocol::Run{});
      const int64_t prompt = work.phase == Phase::kDecode ? 0 : work.sequence_length;
      ConfirmCount("prompt tokens", ran.prompt_tokens, work.batch_size * prompt);
      ConfirmCount("new tokens", ran.new_tokens, work.batch_size * work.new_tokens);
      return ran;
    };
  }

 private:
  RunnerCommand Command() const {
    std::vector<std::string> words = engine_.command;
    if (words.empty())
      words = {engine_.own.value("python", "python3"), "-m", "ridgeline_runner.transformers"};
    if (engine_.own.contains("compile")) words.emplace_back("--compile");
    const std::string package = ProgramDirectory() / "../share/ridgeline/python";
    const std::optional<std::string> others = Env("PYTHONPATH");
    return {.program = ExpandHome(words.front()),
            .environment = {{"PYTHONPATH", others ? *others + ":" + package : package}},
            .arguments = {words.begin() + 1, words.end()},
            .is_hosted = true};
  }

  RunnerProcess& process() {
    if (process_) return *process_;
    auto started = RunnerProcess::Start(Command());
    if (!started.ok()) Throw(started.status());
    return *(process_ = *std::move(started));
  }

  // The agent has the limits on all but loading.
  template <typename Answer>
  Answer Ask(const protocol::Request& request, absl::Duration limit = absl::InfiniteDuration()) {
    absl::StatusOr<Answer> answer = process().AskFor<Answer>(request, limit, {});
    if (absl::IsDeadlineExceeded(answer.status())) {
      const std::string words = std::exchange(process_, nullptr)->Printed();
      throw Error(Fault::kInternal, "the engine was not ready within start_seconds (",
                  engine_.start_seconds, ")", AfterPrinting(words),
                  "; raise that if it is only slow");
    }
    if (!answer.ok()) Throw(answer.status());
    return *std::move(answer);
  }

  const EngineDeclaration& engine_;
  std::filesystem::path logits_file_;
  std::optional<bool> replays_;
  std::unique_ptr<RunnerProcess> process_;
};

void ReadRunner(const Value& entry, EngineDeclaration& engine) {
  const Section keys =
      ReadSharedKeys(entry, {"devices", "start_seconds", "command", "gpus", "settings"}, engine);
  engine.command = ReadWords(keys.Require("command", "[python, my_runner.py]"));
  engine.traits = {
      .is_hosted = true, .takes_draft = false, .takes_kv_type = false, .hides_kv_type = true};
}

void ReadTransformers(const Value& entry, EngineDeclaration& engine) {
  const Section keys =
      ReadSharedKeys(entry, {"devices", "start_seconds", "python", "compile", "settings"}, engine);
  if (const auto python = keys.Find("python")) engine.Set("python", python->Text());
  if (const auto compiles = keys.Find("compile")) engine.Set("compile", compiles->Boolean());
  engine.traits = {.is_hosted = true, .takes_draft = false, .takes_kv_type = false};
}

}  // namespace

const EngineKind kRunnerKind = {"runner", ReadRunner, NewHosted<PipedRunner>};
const EngineKind kTransformersKind = {"transformers", ReadTransformers, NewHosted<PipedRunner>};

}  // namespace ridgeline
