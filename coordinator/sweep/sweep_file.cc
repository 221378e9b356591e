#include "coordinator/sweep/sweep_file.h"

#include <absl/strings/ascii.h>

#include <array>
#include <bit>
#include <filesystem>

#include "common/rpc/conversions.h"
#include "common/rpc/model_names.h"
#include "common/system/status.h"
#include "common/text/spelling.h"
#include "coordinator/sweep/models.h"
#include "coordinator/sweep/sweep_text.h"
#include "measure/matmul.h"

namespace ridgeline {
namespace {

template <typename... Words>
constexpr auto Names(Words... words) {
  return std::array<std::string_view, sizeof...(words)>{words...};
}

constexpr auto kSweepKeys =
    Names("models", "sequence_lengths", "batch_sizes", "name", "weights", "phases", "new_tokens",
          "precisions", "kernels", "threads", "devices", "measure", "timeout_seconds", "profile",
          "workload", "warps", "energy");
constexpr auto kDevicesKeys =
    Names("kind", "backend", "vendor", "name", "labels", "each", "min_count", "wait_seconds");
constexpr auto kMeasureKeys =
    Names("target_error", "max_seconds", "min_runs", "cooldown_seconds", "warmup", "runs");
constexpr std::array<Section::Elsewhere, 3> kSections = {
    {{kSweepKeys, "at the top level, not indented"},
     {kMeasureKeys, "under `measure:`"},
     {kDevicesKeys, "under `devices:`"}}};

constexpr double kDay = 86'400;
constexpr int64_t kMaxRuns = 100'000;

std::vector<std::string> Choices(const Section& section, std::string_view key,
                                 std::span<const std::string_view> choices,
                                 std::vector<std::string> fallback) {
  const std::optional<Value> value = section.Find(key);
  if (!value) return fallback;
  return value->Distinct([&](const Value& item) { return item.Choice(choices); });
}

std::vector<int64_t> Counts(const Value& list, int64_t most) {
  return list.Distinct([&](const Value& item) { return item.Integer(1, most); });
}

std::vector<std::string> ReadPrecisions(const Section& sweep) {
  const std::optional<Value> list = sweep.Find("precisions");
  if (!list) return {"fp32"};
  return list->Distinct([](const Value& item) {
    const std::string name = CanonicalPrecision(item.Text());
    return std::ranges::count(kPrecisionNames, name) > 0 ? name : item.Choice(kPrecisionNames);
  });
}

// 0 stands for `all`.
int64_t CountOrAll(const Value& item, int64_t most) {
  if (!absl::ascii_isalpha(item.Text().front())) return item.Integer(1, most);
  if (absl::AsciiStrToLower(item.Text()) == "all") return 0;
  item.Refuse("'", item.Text(), "' is unknown; give a count, or 'all'");
}

std::vector<int64_t> ReadThreads(const Section& sweep) {
  const std::optional<Value> list = sweep.Find("threads");
  if (!list) return {0};
  return list->Distinct([](const Value& item) { return CountOrAll(item, 4096); });
}

std::vector<int64_t> ReadWarps(const Section& sweep) {
  const std::optional<Value> list = sweep.Find("warps");
  if (!list) return {1, 2, 4, 8, 16, kMostWarps, 0};
  return list->Distinct([](const Value& item) {
    const int64_t warps = CountOrAll(item, kMostWarps);
    if (std::popcount(static_cast<uint64_t>(warps)) <= 1) return warps;
    item.Refuse(warps, " is no power of two; give 1, 2, 4, 8, 16, 32 or 'all'");
  });
}

void CheckCaseCount(const Value& file, double count) {
  if (count <= kMaxCases) return;
  file.Refuse("the lists multiply to more than the limit of ", kMaxCases,
              " cases; shorten them, or split the sweep");
}

std::vector<Work> ReadWork(const Value& file, const Section& sweep) {
  const auto lengths = Counts(sweep.Require("sequence_lengths", "[16, 64]"), kLargestShape.context);
  const auto batches = Counts(sweep.Require("batch_sizes", "[1, 4]"), 65'536);
  const std::optional<Value> given = sweep.Find("new_tokens");
  const auto new_tokens = given ? Counts(*given, kLargestShape.context) : std::vector<int64_t>{32};

  std::vector<Work> work;
  for (const std::string& name : Choices(sweep, "phases", kPhaseNames, {"forward"})) {
    const Phase phase = ParsePhase(name);
    for (const int64_t count : ProducesTokens(phase) ? new_tokens : std::vector<int64_t>{0}) {
      for (const int64_t length : lengths) {
        for (const int64_t batch : batches) work.push_back({phase, length, batch, count});
        CheckCaseCount(file, work.size());
      }
    }
  }
  return work;
}

void CheckContext(const Section& sweep, const v1::Model& model, const std::vector<Work>& work) {
  if (!model.has_shape()) return;
  for (const Work& c : work) {
    const std::optional<std::string> overflow = ContextOverflow(c, FromProto(model.shape()));
    if (!overflow) continue;
    for (const Value& length : sweep.Find("sequence_lengths")->Items()) {
      if (length.Integer(1, kLargestShape.context) != c.sequence_length) continue;
      length.Refuse("for ", model.name(), ", ", *overflow);
    }
  }
}

void ExpandGpt2Cases(const Value& file, const Section& sweep, v1::Plan& plan) {
  if (const auto warps = sweep.Find("warps"))
    warps->Refuse("only `workload: matmul` has it; add that, or remove this key");
  const auto weights = Choices(sweep, "weights", Names(kPretrained, kRandom), {kPretrained});
  const auto models = ReadModels(sweep.Require("models", "[gpt2-small]"), weights);
  const auto precisions = ReadPrecisions(sweep);
  const auto kernel_sets = Choices(sweep, "kernels", kKernelsNames, {"tuned"});
  const auto thread_counts = ReadThreads(sweep);
  const std::vector<Work> work = ReadWork(file, sweep);
  CheckCaseCount(file, static_cast<double>(models.size()) * precisions.size() * kernel_sets.size() *
                           thread_counts.size() * work.size());

  v1::Case next;
  v1::Setup& setup = *next.mutable_setup();
  for (const v1::Model& model : models) {
    CheckContext(sweep, model, work);
    *setup.mutable_model() = model;
    for (const std::string& precision : precisions) {
      setup.set_precision(precision);
      for (const std::string& kernels : kernel_sets) {
        setup.set_kernels(kernels);
        for (const int64_t threads : thread_counts) {
          setup.set_threads(static_cast<int32_t>(threads));
          for (const Work& c : work) {
            *next.mutable_work() = ToProto(c);
            *plan.add_cases() = next;
          }
        }
      }
    }
  }
}

void ExpandMatmulCases(const Value& file, const Section& sweep, v1::Plan& plan) {
  for (const char* key :
       {"models", "weights", "sequence_lengths", "batch_sizes", "phases", "new_tokens"}) {
    if (const auto value = sweep.Find(key))
      value->Refuse("`workload: matmul` has no model; remove this key");
  }
  if (ReadPrecisions(sweep) != std::vector<std::string>{"fp32"}) {
    sweep.Find("precisions")->Refuse("`workload: matmul` has only fp32; remove this key");
  }
  const auto kernels = Choices(sweep, "kernels", kMatmulKernelNames, {"naive", "tiled"});
  const auto thread_counts = ReadThreads(sweep);
  const auto warp_counts = ReadWarps(sweep);
  CheckCaseCount(file,
                 static_cast<double>(kernels.size()) * thread_counts.size() * warp_counts.size());

  v1::Case next;
  v1::Setup& setup = *next.mutable_setup();
  setup.set_workload(kMatmulWorkload);
  setup.set_precision("fp32");
  for (const std::string& kernel : kernels) {
    setup.set_kernels(kernel);
    for (const int64_t threads : thread_counts) {
      setup.set_threads(static_cast<int32_t>(threads));
      for (const int64_t warps : warp_counts) {
        next.mutable_work()->set_warps(warps);
        *plan.add_cases() = next;
      }
    }
  }
}

v1::DeviceSelector ReadDevices(const Value& value) {
  const Section devices(value, kDevicesKeys, kSections);
  v1::DeviceSelector selector;
  const auto assign = [](auto* field, const std::vector<std::string>& values) {
    field->Assign(values.begin(), values.end());
  };
  assign(selector.mutable_kinds(),
         Choices(devices, "kind", Names("cpu", "integrated-gpu", "discrete-gpu", "software"), {}));
  assign(selector.mutable_backends(),
         Choices(devices, "backend", Names("cpu", "cuda", "rocm", "vulkan"), {}));
  if (const auto vendors = devices.Find("vendor")) {
    assign(selector.mutable_vendors(),
           vendors->Distinct([](const Value& item) { return absl::AsciiStrToLower(item.Text()); }));
  }
  if (const auto names = devices.Find("name")) {
    assign(selector.mutable_names(), names->Distinct(&Value::Text));
  }
  if (const auto labels = devices.Find("labels")) {
    if (labels->node().kind != YamlNode::Kind::kMap) labels->Refuse("write them as {rack: a}");
    for (const YamlNode& label : labels->node().children) {
      const YamlNode key{.kind = YamlNode::Kind::kScalar, .line = label.line, .text = label.key};
      (*selector.mutable_labels())[Value(key, "labels").Text()] = Value(label, "labels").Text();
    }
  }
  if (const auto each = devices.Find("each")) {
    selector.set_each_class(each->Choice(Names("device", "class")) == "class");
  }
  if (const auto count = devices.Find("min_count"))
    selector.set_min_count(count->Integer(1, 100'000));
  if (const auto wait = devices.Find("wait_seconds"))
    selector.set_wait_seconds(wait->Real(0, 7 * kDay));
  return selector;
}

v1::Method ReadMethod(const Section& sweep) {
  const Sampling defaults;
  const YamlNode absent;
  const Section measure(sweep.Find("measure").value_or(Value(absent, "measure")), kMeasureKeys,
                        kSections);
  const auto real = [](const std::optional<Value>& value, double least, double fallback) {
    return value ? value->Real(least, kDay) : fallback;
  };
  v1::Method method;
  const auto target = measure.Find("target_error");
  method.set_target_error(target ? target->Fraction() : defaults.target_error);
  method.set_max_seconds(real(measure.Find("max_seconds"), 0.001, defaults.max_seconds));
  const auto min_runs = measure.Find("min_runs");
  method.set_min_runs(min_runs ? min_runs->Integer(1, 1000) : defaults.min_runs);
  method.set_cooldown_seconds(real(measure.Find("cooldown_seconds"), 0, defaults.cooldown_seconds));
  if (const auto warmup = measure.Find("warmup")) method.set_warmup(warmup->Integer(0, kMaxRuns));
  if (const auto runs = measure.Find("runs")) method.set_runs(runs->Integer(1, kMaxRuns));
  method.set_timeout_seconds(real(sweep.Find("timeout_seconds"), 0.001, 600));
  if (const auto profile = sweep.Find("profile")) method.set_profile(profile->Boolean());
  if (const auto energy = sweep.Find("energy")) method.set_skip_energy(!energy->Boolean());
  return method;
}

v1::Plan ReadPlan(const YamlNode& root, const std::string& file_name) {
  const Value file(root, "the sweep");
  const Section sweep(file, kSweepKeys, kSections);
  v1::Plan plan;
  const std::optional<Value> name = sweep.Find("name");
  plan.set_name(name ? name->Text() : std::filesystem::path(file_name).stem().string());
  if (plan.name().empty() || plan.name() == "-") plan.set_name("sweep");
  if (name && plan.name().size() > 200) name->Refuse("it is over the limit of 200 bytes");
  const std::optional<Value> workload = sweep.Find("workload");
  if (workload && workload->Choice(Names(kGpt2Workload, kMatmulWorkload)) == kMatmulWorkload) {
    ExpandMatmulCases(file, sweep, plan);
  } else {
    ExpandGpt2Cases(file, sweep, plan);
  }
  *plan.mutable_method() = ReadMethod(sweep);
  if (const auto devices = sweep.Find("devices")) *plan.mutable_devices() = ReadDevices(*devices);
  return plan;
}

}  // namespace

absl::StatusOr<v1::Plan> ParseSweep(const std::string& bytes, const std::string& file_name) {
  ASSIGN_OR_RETURN(const std::string text, DecodeSweepText(bytes, file_name));
  try {
    return ReadPlan(ParseYaml(text), file_name);
  } catch (const LineError& error) {
    return absl::InvalidArgumentError(file_name + ":" + error.what());
  }
}

}  // namespace ridgeline
