#include <absl/strings/ascii.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_cat.h>

#include <absl/strings/str_join.h>
#include <absl/strings/str_replace.h>
#include <absl/strings/str_split.h>
#include <nlohmann/json.hpp>

#include <regex>

#include "common/text/line_error.h"
#include "common/text/spelling.h"
#include "coordinator/import/formats.h"
#include "coordinator/import/identity.h"
#include "measure/keys.h"

namespace ridgeline {
namespace {

using Json = nlohmann::json;

constexpr std::array kPhases = {"forward", "prefill", "decode"};

// Whether a back end's setting is known to change the speed. Each run has a file of its own, so no
// other row need show it.
bool IsAlwaysNamed(const std::string& name) {
  static const std::regex known(
      "attn_implementation|cache_implementation|to_bettertransformer|torch_compile(_target|_"
      "config\\..*)?|"
      "provider|use_io_binding|optimization|auto_optimization|auto_quantization|peft_type|tp_plan|"
      "deepspeed_inference|quantization_config\\.(?!bits$|load_in_|quant_method$).*");
  return name.size() < 200 && std::regex_match(name, known);
}

// One benchmark.json. Any value in it may be null or absent.
class Benchmark {
 public:
  Benchmark(int64_t line, const Json& root) : line_(line), root_(root) {}

  void AddRows(std::vector<ForeignRow>& rows) const {
    if (!At("/config").is_object())
      throw LineError(
          line_, "this report lacks the model and the shapes; import the benchmark.json beside it");
    for (const std::string phase : kPhases) {
      if (At("/report/" + phase + "/latency").is_object()) rows.push_back(RowOf(phase));
    }
  }

  // Whether it ran a phase to its end, whatever it measured.
  bool HasAnyPhase() const {
    return std::ranges::any_of(
        kPhases, [&](const std::string& phase) { return At("/report/" + phase).is_object(); });
  }

 private:
  Json At(const std::string& path) const {
    const Json::json_pointer pointer(path);
    return root_.contains(pointer) ? root_[pointer] : Json();
  }

  std::string Text(const std::string& path) const {
    const Json value = At(path);
    return value.is_string() ? std::string(absl::StripAsciiWhitespace(value.get<std::string>()))
                             : "";
  }

  double Positive(const Json& value, const std::string& path) const {
    if (value.is_number() && value > 0 && value < 1e12) return value.get<double>();
    throw LineError(
        line_,
        path + " must be a number above zero; import the file as optimum-benchmark wrote it");
  }

  int64_t Count(const std::string& path, std::optional<int64_t> otherwise = {}) const {
    return At(path).is_null() && otherwise ? *otherwise
                                           : static_cast<int64_t>(Positive(At(path), path));
  }

  // Older releases have the scenario under another name.
  std::string Scenario(const std::string& path) const {
    return (At("/config/scenario").is_null() ? "/config/benchmark/" : "/config/scenario/") + path;
  }

  // The environment lists every GPU, whether or not it ran.
  std::vector<std::string> GpuNames() const {
    const Json gpus = At("/config/environment/gpu");
    if (!gpus.is_array()) return {Text("/config/environment/gpu")};
    if (gpus.size() <= 1) return {Text("/config/environment/gpu/0")};
    const Json ids = At("/config/backend/device_ids");
    std::vector<std::string> names;
    for (const std::string_view id :
         absl::StrSplit(ids.is_string() ? ids.get<std::string>() : ids.dump(), ',')) {
      size_t index = 0;
      if (!absl::SimpleAtoi(id, &index)) return {""};
      names.push_back(Text(absl::StrCat("/config/environment/gpu/", index)));
    }
    return names;
  }

  // As torchao's "int4_weight_only" and quanto's "qint8" give it. Empty if nothing does.
  std::string PrecisionOfQuantType() const {
    static const std::regex weights(R"((int|float)(\d+)_?weight|^q?(int|float)(\d+))",
                                    std::regex::icase);
    for (const char* key : {"quant_type", "weights"}) {
      const std::string type =
          Text(absl::StrCat("/config/backend/quantization_config/", key)).substr(0, 200);
      // The weights' type comes last, as in "int8_dynamic_activation_int4_weight".
      std::string precision;
      for (std::sregex_iterator found(type.begin(), type.end(), weights);
           found != std::sregex_iterator(); ++found)
        precision = found->format("$1$2$3$4");
      if (!precision.empty())
        return absl::StrReplaceAll(absl::AsciiStrToLower(precision), {{"float", "fp"}});
    }
    return "";
  }

  void AddSettings(ForeignRow& row) const {
    row.first_reading["kernels"] = row.cells["kernels"];
    for (const std::string& section : {std::string("/config/backend/"), Scenario("")}) {
      const Json flat = At(section.substr(0, section.size() - 1)).flatten();
      for (const auto& [pointer, value] : flat.items()) {
        if (value.is_null() || pointer.empty()) continue;
        const std::string name = absl::StrReplaceAll(pointer.substr(1), {{"/", "."}});
        const std::string text = value.is_string() ? value.get<std::string>() : value.dump();
        // Credentials, and how long it was measured, are no part of a case.
        if (name.ends_with("token") || name == "version" || name == "iterations" ||
            name == "duration")
          continue;
        row.settings[name] = text;
        const bool unused =
            name.starts_with("torch_compile") && At(section + "torch_compile") != true;
        if (IsAlwaysNamed(name) && value != false && !unused) NameSetting(row, name, text);
      }
    }
  }

  // `tokens` are those of a whole run, which is what its energy is of.
  void AddCosts(const std::string& report, double tokens, ForeignRow& row) const {
    const auto figure = [&](const std::string& part, const char* name, const char* unit) {
      const Json value = At(report + part + "/" + name);
      const bool known =
          Text(report + part + "/unit") == unit && value.is_number() && value > 0 && value < 1e12;
      return known ? value.get<double>() : 0;
    };
    const bool on_cpu = row.cells["backend"] == Cell("cpu");
    row.cells["peak_memory_bytes"] = CountOrNull(
        std::llround(1e6 * figure("memory", on_cpu ? "max_ram" : "max_allocated", "MB")));
    // Its figure for a CPU may be a guess from the rated power, and does not say when it is.
    if (const double kwh = figure("energy", "gpu", "kWh"); kwh > 0 && !on_cpu)
      row.cells.insert({{"joules_per_token", kwh * 3.6e6 / tokens}, {"power_scope", "gpu-board"}});
  }

  void AddSetup(ForeignRow& row) const {
    const std::string backend = "/config/backend/";
    const auto first_of = [&](std::initializer_list<const char*> names) {
      for (const char* name : names) {
        if (std::string text = Text(backend + name); !text.empty() && text != "auto") return text;
      }
      return std::string();
    };
    const std::string scheme =
        first_of({"quantization_scheme", "quantization_config/quant_method", "quantize"});
    const Json bits = At(backend + "quantization_config/load_in_4bit") == true ? Json(4)
                      : At(backend + "quantization_config/load_in_8bit") == true
                          ? Json(8)
                          : At(backend + "quantization_config/bits");
    const bool quantized = !scheme.empty() || bits.is_number_integer();
    const std::string dtype = At(backend + "autocast_enabled") == true
                                  ? first_of({"autocast_dtype"})
                                  : first_of({"torch_dtype", "dtype"});
    row.cells.insert(
        {{"model", TextOrNull(Text(backend + "model"))},
         {"quantization", TextOrNull(scheme)},
         {"precision", TextOrNull(bits.is_number_integer() ? "int" + bits.dump()
                                  : quantized              ? ""
                                                           : CanonicalPrecision(dtype))},
         {"engine_version", TextOrNull(std::string(absl::StripAsciiWhitespace(
                                Text(backend + "name") + " " + Text(backend + "version"))))}});
    row.first_reading["precision"] = row.cells["precision"];
    if (quantized && !bits.is_number_integer())
      row.cells["precision"] = TextOrNull(PrecisionOfQuantType());
    if (const Json random = At(backend + "no_weights"); random.is_boolean())
      row.cells["weights"] = random == true ? "random" : "pretrained";

    // Two engines on one device are unlike setups.
    if (!Text(backend + "name").empty()) row.cells["kernels"] = "engine=" + Text(backend + "name");

    const std::string device =
        Text(backend + "device").substr(0, Text(backend + "device").find(':'));
    if (device == "cpu") {
      row.cells.insert({{"backend", "cpu"},
                        {"device_kind", "cpu"},
                        {"device_name", TextOrNull(Text("/config/environment/cpu"))}});
      if (const Json threads = At(backend + "intra_op_num_threads"); threads.is_number_integer())
        row.cells["threads"] = CountOrNull(threads.get<int64_t>());
    } else if (!device.empty()) {
      // PyTorch calls ROCm "cuda" too.
      const bool rocm =
          device == "cuda" && Text(backend + "version").find("rocm") != std::string::npos;
      const std::vector<std::string> gpus =
          device == "cuda" || device == "gpu" ? GpuNames() : std::vector<std::string>{""};
      const bool all_named = std::ranges::count(gpus, "") == 0;
      row.cells.insert({{"backend", rocm ? "rocm" : device},
                        {"device_name", TextOrNull(all_named ? absl::StrJoin(gpus, ", ") : "")}});
      if (gpus.size() > 1) {
        row.flags.emplace_back(kSeveralGpusFlag);
        row.first_reading["device_name"] = {};
      }
    }
  }

  ForeignRow RowOf(const std::string& phase) const {
    const std::string latency = "/report/" + phase + "/latency/";
    if (!Text(latency + "unit").empty() && Text(latency + "unit") != "s")
      throw LineError(line_, latency + "unit must be 's'; import the original file");
    const int64_t batch = Count(Scenario("input_shapes/batch_size"));
    const int64_t length = Count(Scenario("input_shapes/sequence_length"));
    ForeignRow row{line_, {{"phase", phase}, {"batch_size", batch}, {"sequence_length", length}}};
    AddSetup(row);
    double steps = 1;
    double tokens = static_cast<double>(batch) * length;
    if (phase == "decode") {
      // The first new token is the prefill's.
      const int64_t decoded =
          Count(Scenario("generate_kwargs/max_new_tokens"), Count(Scenario("new_tokens"), 100)) - 1;
      if (decoded < 1)
        throw LineError(line_,
                        "decode needs max_new_tokens of 2 or more; remove that part of the report");
      const int64_t beams = Count(Scenario("generate_kwargs/num_beams"), 1);
      if (beams > 1)
        row.cells["kernels"] = absl::StrCat(
            "num_beams=", beams,
            row.cells.contains("kernels") ? " " + ExactText(row.cells["kernels"]) : "");
      row.cells["new_tokens"] = decoded;
      steps = decoded;
      tokens = static_cast<double>(batch) * beams;
    }
    const double mean_s = Positive(At(latency + "mean"), latency + "mean") / steps;
    row.cells.insert({{"latency_mean_s", mean_s}, {"tokens_per_sec", tokens / mean_s}});
    for (const Json& value : At(latency + "values"))
      row.samples.push_back(Positive(value, latency + "values") / steps);
    AddSettings(row);
    AddCosts("/report/" + phase + "/", tokens * steps, row);
    return row;
  }

  int64_t line_;
  const Json& root_;
};

}  // namespace

bool IsOptimumBenchmark(const nlohmann::json& object) {
  return object.contains("report") || object.contains("forward") || object.contains("prefill");
}

ForeignFile ReadOptimumBenchmark(const JsonObjects& benchmarks) {
  ForeignFile file{.source = "optimum-benchmark"};
  for (const auto& [line, object] : benchmarks) Benchmark(line, object).AddRows(file.rows);
  if (const auto& [line, object] = benchmarks.front();
      file.rows.empty() && Benchmark(line, object).HasAnyPhase())
    throw LineError(line,
                    "the run measured no latency; repeat it with `latency: true` in its scenario");
  return file;
}

}  // namespace ridgeline
