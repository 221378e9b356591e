#include <absl/strings/str_cat.h>
#include <absl/strings/str_format.h>

#include <iostream>
#include <set>

#include "agent/cli/commands.h"
#include "agent/cli/device_text.h"
#include "agent/engines/engine_discovery.h"
#include "agent/runners/ceiling_keeper.h"
#include "agent/runners/lease_executor.h"
#include "agent/runners/load_request.h"
#include "agent/runners/roof_checker.h"
#include "common/cli/progress_line.h"
#include "common/devices/datasheets.h"
#include "common/rpc/conversions.h"
#include "common/rpc/engine_offers.h"
#include "common/rpc/model_names.h"
#include "common/system/log.h"
#include "common/system/status.h"
#include "common/text/text.h"
#include "engines/kinds/engines_file.h"
#include "measure/columns.h"
#include "measure/formats.h"
#include "measure/roofline.h"
#include "measure/statistics.h"
#include "platform/machine/host.h"
#include "platform/process/signals.h"

namespace ridgeline {
namespace {

// A card that boosts past its rated clock can beat its datasheet, but not by this much.
constexpr double kImpossibleDatasheetShare = 1.25;

class Collector : public LeaseListener {
 public:
  explicit Collector(std::string subject) : subject_(std::move(subject)) {}

  void SetActivity(const std::string& activity) override {
    line_.Show(std::nullopt, subject_ + ": " + activity);
  }
  void SetProgress(const v1::Attempt&, double) override {}
  void Report(const v1::Attempt& attempt, v1::Result result) override {
    results[attempt.token()] = std::move(result);
  }

  std::map<std::string, v1::Result> results;  // By the attempt's token.

 private:
  std::string subject_;
  ProgressLine line_;
};

// One case of each phase, whose name is its token.
v1::Lease LeaseFor(const v1::Setup& setup, int64_t batch_size, bool trains) {
  v1::Lease lease;
  v1::Side& side = *lease.add_sides();
  *side.mutable_setup() = setup;
  v1::Method& method = *lease.mutable_method();
  method.set_warmup(0);
  method.set_runs(2);
  method.set_timeout_seconds(600);
  for (const std::string_view phase : kPhaseNames) {
    if (TraitsOfPhase(phase).needs_server || (phase == Name(Phase::kTrain) && !trains)) continue;
    v1::Attempt& attempt = *side.add_attempts();
    attempt.set_token(phase);
    *attempt.mutable_work() = ToProto(
        Work{ParsePhase(phase), 32, batch_size, TraitsOf(ParsePhase(phase)).makes_tokens ? 4 : 0});
  }
  return lease;
}

bool HasBlocks(const v1::Setup& setup) {
  const Precision precision = ParsePrecision(setup.precision());
  return precision == Precision::kInt8 || RecipeOf(precision);
}

bool FitsBlocks(const Architecture& shape) {
  return std::ranges::all_of(
      std::array{shape.width, shape.heads * shape.head_width, shape.mlp_width, shape.expert_width},
      [](int64_t inputs) { return inputs % kGroupNumbers == 0; });
}

// Tests one device, and writes down what it finds.
class DeviceTest {
 public:
  DeviceTest(const LocalDevice& local, const LocalDevice& through, LeaseExecutor& executor,
             std::stop_token stop)
      : local_(local), through_(through), executor_(executor), stop_(std::move(stop)) {}

  void Run(const v1::Model& model) {
    v1::Setup setup;
    *setup.mutable_model() = model;
    setup.set_threads(local_.device.usable_cores());
    if (through_.engine) setup.set_engine(through_.engine->name);
    for (const std::string& precision : through_.device.precisions()) {
      setup.set_precision(precision);
      std::optional<v1::Ceilings> ceilings;
      for (const std::string_view kernels : kKernelsNames) {
        const bool has_plain = !through_.traits().is_hosted && (OnVulkan() || !HasBlocks(setup));
        if (!has_plain && kernels != Name(Kernels::kTuned)) continue;
        setup.set_kernels(kernels);
        RunSetup(setup, ceilings);
      }
      if (ceilings) CheckCeilings(precision, FromProto(*ceilings));
    }
    if (passed_ == 0 && failures_.empty()) failures_.emplace_back("no case ran");
  }

  std::string Text() const {
    std::string text =
        AlignedTable({col::kPrecision, col::kKernels, col::kPhase, col::kStatus, col::kLogitError,
                      "latency", "of roof", "memory", "power"},
                     cases_, "  ") +
        "\n" +
        AlignedTable({col::kPrecision, "GFLOP/s", "of datasheet", "GB/s", "of datasheet", "launch"},
                     ceilings_, "  ");
    for (const std::string& note : notes_) text += Wrapped(Printable(note), "  ");
    for (const std::string& failure : failures_)
      text += Wrapped(Printable("FAILED " + failure), "  ");
    return text;
  }

  int64_t failures() const { return std::ssize(failures_); }

 private:
  bool OnVulkan() const { return local_.device.backend() == "vulkan"; }

  void RunSetup(const v1::Setup& setup, std::optional<v1::Ceilings>& ceilings) {
    // A server may take only one request at a time.
    v1::Lease lease =
        LeaseFor(setup, through_.traits().decodes_batches ? 2 : 1,
                 /*trains=*/!through_.engine && local_.gpu && !OnVulkan() && !HasBlocks(setup));
    Collector collector(absl::StrCat(local_.device.device_id(), ", ", setup.precision()));
    // A crash ends one case, and leaves the others for another try.
    v1::Side& side = *lease.mutable_sides(0);
    while (!side.attempts().empty() && !stop_.stop_requested()) {
      if (ceilings) *side.mutable_ceilings() = *ceilings;
      executor_.Execute(NextLease(lease), local_, collector, stop_);
      for (const v1::Attempt& attempt : std::exchange(*side.mutable_attempts(), {})) {
        const auto result = collector.results.find(attempt.token());
        if (result == collector.results.end()) {
          *side.add_attempts() = attempt;
          continue;
        }
        if (result->second.has_ceilings()) ceilings = result->second.ceilings();
        CheckCase(setup, attempt.work(), result->second);
      }
    }
  }

  // Energy takes seconds, and a vendor's profiler far longer. One case shows whether both work.
  v1::Lease NextLease(v1::Lease lease) const {
    auto& attempts = *lease.mutable_sides(0)->mutable_attempts();
    if (cases_.empty()) attempts.DeleteSubrange(1, attempts.size() - 1);
    lease.mutable_method()->set_profile(cases_.empty());
    lease.mutable_method()->set_skip_energy(!cases_.empty());
    return lease;
  }

  void CheckCase(const v1::Setup& setup, const v1::Work& work, const v1::Result& result) {
    const std::string name =
        absl::StrCat(setup.precision(), ", ", setup.kernels(), ", ", work.phase());
    std::vector<std::string>& row = cases_.emplace_back(std::vector<std::string>{
        setup.precision(), setup.kernels(), work.phase(), result.status(),
        result.has_logit_error() ? absl::StrFormat("%.1e", result.logit_error()) : ""});
    if (result.status() != "ok") {
      row.resize(9);
      if (result.status() == "skipped" && !!through_.traits().is_hosted) {
        notes_.insert("Skipped: " + result.error());
        return;
      }
      // Blocks do not suit every shape, and on the CPU some precisions have only tuned kernels.
      const bool expected = result.status() == "skipped" &&
                            setup.precision() != Name(Precision::kFp32) &&
                            ((HasBlocks(setup) && !FitsBlocks(FromProto(result.shape()))) ||
                             local_.device.kind() == "cpu");
      if (!expected) failures_.push_back(name + ": " + result.error());
      return;
    }
    const double latency_s = Summarize(SamplesOf(result)).median;
    const double fraction = result.has_ceilings()
                                ? RoofFractionOf(work, LoadRequest({}, setup, local_).setup, result,
                                                 FromProto(result.ceilings()))
                                : 0;
    ++passed_;
    if (!result.counters_error().empty()) notes_.insert("No counters: " + result.counters_error());
    if (!result.has_logit_error()) notes_.insert("It gave no logits that could be checked.");
    row.insert(row.end(),
               {HumanLatency(latency_s), fraction > 0 ? Percent(fraction) : "",
                result.has_peak_memory_bytes() ? HumanBytes(result.peak_memory_bytes()) : "",
                result.has_energy() ? ThreeDigits(result.energy().power_w()) + " W" : ""});
    if (fraction > kImpossibleRoofFraction) failures_.push_back(name + ": it beats its roof");
  }

  void CheckCeilings(const std::string& precision, const Ceilings& ceilings) {
    const Datasheet* const found = local_.gpu ? FindDatasheet(local_.device.name()) : nullptr;
    const Datasheet sheet = found != nullptr ? *found : Datasheet();
    std::optional<double> peak = precision == "fp32" ? sheet.fp32_flops : std::nullopt;
    if (found != nullptr && precision.ends_with("16")) peak = sheet.fp16_flops;
    const auto share = [&](const char* what, double measured, std::optional<double> published) {
      if (!published) return std::string("-");
      if (measured > kImpossibleDatasheetShare * *published) {
        failures_.push_back(
            absl::StrCat(precision, ": the ", what, " ceiling beats the datasheet"));
      }
      return Percent(measured / *published);
    };
    const double bandwidth = ceilings.levels.back().bytes_per_second;
    ceilings_.push_back({precision, ThreeDigits(ceilings.flops_per_second / 1e9),
                         share("FLOP/s", ceilings.flops_per_second, peak),
                         ThreeDigits(bandwidth / 1e9),
                         share("bandwidth", bandwidth, sheet.bytes_per_second),
                         HumanLatency(ceilings.launch_seconds)});
  }

  const LocalDevice& local_;
  const LocalDevice& through_;
  LeaseExecutor& executor_;
  std::stop_token stop_;
  std::vector<std::vector<std::string>> cases_;
  std::vector<std::vector<std::string>> ceilings_;
  std::vector<std::string> failures_;
  std::set<std::string> notes_;
  int64_t passed_ = 0;
};

absl::StatusOr<v1::Model> ModelToTest(const SelfTestOptions& options,
                                      const std::vector<EngineDeclaration>& engines) {
  const auto engine = std::ranges::find(engines, options.engine, &EngineDeclaration::name);
  if (!options.engine.empty() && engine == engines.end())
    return absl::InvalidArgumentError(
        absl::StrCat(options.engines, " declares no engine '", options.engine, "'"));
  if (!options.model.empty()) return ModelNamed(options.model);
  if (engine != engines.end() && engine->is_running()) {
    if (engine->model.empty())
      return absl::InvalidArgumentError("name one of its models with --model");
    return ModelNamed(engine->model);
  }
  ASSIGN_OR_RETURN(v1::Model model, ModelNamed("gpt2"));
  if (engine == engines.end() || !engine->traits.is_hosted || engine->traits.takes_gguf)
    model.set_weights(kRandom);
  return model;
}

}  // namespace

absl::Status SelfTest(const SelfTestOptions& options) {
  SetLogThreshold(Severity::kWarning);
  const std::stop_token interrupted = CatchInterrupts();
  DiscoveryOptions discovery = DefaultDiscovery(HostName());
  ASSIGN_OR_RETURN(discovery.engines, ReadEnginesFile(options.engines));
  ASSIGN_OR_RETURN(const v1::Model model, ModelToTest(options, discovery.engines));
  std::erase_if(discovery.engines,
                [&](const EngineDeclaration& engine) { return engine.name != options.engine; });

  const SystemFiles files;
  std::vector<LocalDevice> devices = DiscoverDevices(files, discovery);
  if (options.device.empty()) {
    std::erase_if(devices, [&](const LocalDevice& local) {
      return options.engine.empty() ? !local.gpu : !Lists(local.device, options.engine);
    });
  } else {
    ASSIGN_OR_RETURN(const LocalDevice chosen, ChooseDevice(devices, options.device));
    devices = {chosen};
  }
  std::cout << HostText(DescribeHost(files, HostName(), {}));
  if (devices.empty()) {
    std::cout
        << "\nSkipped: this machine has no GPU. --device can name the CPU or a software device.\n";
    return absl::OkStatus();
  }

  ModelStore models(OptionsForOwnModels(), SystemClock());
  ASSIGN_OR_RETURN(const int64_t probe_passes, ProbePassesOfEnvironment());
  LeaseExecutor executor(models, probe_passes);
  int64_t tested = 0;
  int64_t failures = 0;
  for (const LocalDevice& local : devices) {
    std::cout << "\n" << DeviceText(local) << std::flush;
    const auto through = ThroughEngine(local, options.engine);
    if (!through.ok() || !(*through)->device.unusable().empty()) continue;
    DeviceTest test(local, **through, executor, interrupted);
    test.Run(model);
    std::cout << "\n" << test.Text();
    if (interrupted.stop_requested()) return absl::CancelledError("Interrupted.");
    failures += test.failures();
    ++tested;
  }
  if (tested == 0) return absl::AbortedError("no device is usable, for the reasons above");
  if (failures > 0) return absl::AbortedError(Counted(failures, "check") + " failed");
  std::cout << "\nPassed on " << Counted(tested, "device") << ", with " << Printable(model.name())
            << " and " << model.weights() << " weights.\n";
  return absl::OkStatus();
}

}  // namespace ridgeline
