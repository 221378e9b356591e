#include "coordinator/sweep/sweep_file.h"

#include <absl/strings/ascii.h>

#include <array>
#include <filesystem>

#include "common/system/status.h"
#include "common/text/small_file.h"
#include "coordinator/sweep/grid.h"
#include "coordinator/sweep/warnings.h"
#include "measure/keys.h"
#include "measure/sampling.h"

namespace ridgeline {
namespace {

template <typename... Words>
constexpr auto Names(const Words&... words) {
  return std::array<std::string_view, sizeof...(words)>{words...};
}

const std::vector<std::string_view> kSweepKeys = [] {
  std::vector<std::string_view> names = GridKeyNames();
  names.insert(names.end(), {"name", "devices", "measure", "timeout_seconds", "profile", "workload",
                             "energy", kMeasuresQuality, "parts", "ceilings", "soak_seconds"});
  return names;
}();
constexpr auto kDevicesKeys =
    Names("kind", "backend", "vendor", "name", "id", "labels", "each", "min_count", "wait_seconds");
constexpr auto kMeasureKeys = Names("target_error", "max_seconds", "min_runs", "cooldown_seconds",
                                    "warmup", "runs", "paired", "percentile", "stop_above");
const std::array<Section::Elsewhere, 3> kSections = {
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

// An engine may bring a back end of its own.
std::string ReadBackend(const Value& item) {
  if (!IsPlainName(item.Text()))
    item.Refuse("'", item.Text(), "' is no name; give one that `coordinator agents` lists");
  return absl::AsciiStrToLower(item.Text());
}

v1::DeviceSelector ReadDevices(const Value& value) {
  const Section devices(value, kDevicesKeys, kSections);
  v1::DeviceSelector selector;
  const auto assign = [](auto* field, const std::vector<std::string>& values) {
    field->Assign(values.begin(), values.end());
  };
  assign(selector.mutable_kinds(),
         Choices(devices, "kind", Names("cpu", "integrated-gpu", "discrete-gpu", "software"), {}));
  if (const auto backends = devices.Find("backend"))
    assign(selector.mutable_backends(), backends->Distinct(ReadBackend));
  if (const auto vendors = devices.Find("vendor")) {
    assign(selector.mutable_vendors(),
           vendors->Distinct([](const Value& item) { return absl::AsciiStrToLower(item.Text()); }));
  }
  if (const auto names = devices.Find("name")) {
    assign(selector.mutable_names(), names->Distinct(&Value::Text));
  }
  if (const auto ids = devices.Find("id")) {
    assign(selector.mutable_ids(), ids->Distinct(&Value::Text));
    std::ranges::sort(*selector.mutable_ids());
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
  if (const auto percentile = measure.Find("percentile"))
    method.set_percentile(std::stoi(percentile->Choice(Names("50", "90", "99"))));
  if (const auto paired = measure.Find("paired")) method.set_unpaired(!paired->Boolean());
  method.set_timeout_seconds(real(sweep.Find("timeout_seconds"), 0.001, 600));
  if (const auto profile = sweep.Find("profile")) method.set_profile(profile->Boolean());
  if (const auto energy = sweep.Find("energy")) method.set_skip_energy(!energy->Boolean());
  if (const auto ceilings = sweep.Find("ceilings")) method.set_skip_ceilings(!ceilings->Boolean());
  method.set_soak_seconds(real(sweep.Find("soak_seconds"), 0, 0));
  if (const auto limits = measure.Find("stop_above")) {
    const Section columns(*limits, StoppingColumns());
    for (const std::string_view column : StoppingColumns()) {
      if (const auto limit = columns.Find(column))
        (*method.mutable_stop_above())[column] = limit->Real(1e-9, kDay);
    }
  }
  return method;
}

void LabelPrompts(const Value& paths, const PromptsLabeler& label_of, v1::Plan& plan) {
  std::map<std::string, std::string> labels = {{"", ""}};
  for (v1::Case& next : *plan.mutable_cases()) {
    const std::string& path = next.setup().prompts();
    if (!labels.contains(path)) {
      if (!label_of) paths.Refuse("it was not sent along; use `coordinator submit`");
      const absl::StatusOr<std::string> label = label_of(path);
      if (!label.ok()) paths.Refuse(label.status().message());
      labels[path] = *label;
    }
    next.mutable_setup()->set_prompts(labels[path]);
  }
}

v1::Plan ReadPlan(const YamlNode& root, const std::string& file_name,
                  const PromptsLabeler& label_of) {
  const Value file(root, "the sweep");
  const Section sweep(file, kSweepKeys, kSections);
  v1::Plan plan;
  const std::optional<Value> name = sweep.Find("name");
  plan.set_name(name ? name->Text() : std::filesystem::path(file_name).stem().string());
  if (plan.name().empty() || plan.name() == "-") plan.set_name("sweep");
  if (name && plan.name().size() > 200) name->Refuse("it is over the limit of 200 bytes");
  ExpandGrid(file, sweep, plan);
  if (const auto paths = sweep.Find(col::kPrompts.name)) LabelPrompts(*paths, label_of, plan);
  *plan.mutable_method() = ReadMethod(sweep);
  if (const auto devices = sweep.Find("devices")) *plan.mutable_devices() = ReadDevices(*devices);
  AddWarnings(sweep, file_name, plan);
  return plan;
}

}  // namespace

std::span<const std::string_view> StoppingColumns() {
  static const auto columns = Names(col::kLatencyS, col::kLatencyP90S, col::kLatencyP99S,
                                    col::kTtftS, col::kTtftP99S, col::kTpotS, col::kTpotP99S);
  return columns;
}

absl::StatusOr<v1::Plan> ParseSweep(const std::string& bytes, const std::string& file_name,
                                    const PromptsLabeler& label_of) {
  ASSIGN_OR_RETURN(const std::string text, DecodeSmallFile(bytes, file_name));
  try {
    return ReadPlan(ParseYaml(text), file_name, label_of);
  } catch (const LineError& error) {
    return absl::InvalidArgumentError(file_name + ":" + error.what());
  }
}

}  // namespace ridgeline
