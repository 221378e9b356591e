#include <absl/strings/ascii.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_cat.h>

#include <nlohmann/json.hpp>

#include "common/spelling.h"
#include "coordinator/import/formats.h"
#include "coordinator/text/line_error.h"

namespace ridgeline {
namespace {

using Json = nlohmann::json;

// One benchmark.json. Any value in it may be null or absent.
class Benchmark {
 public:
  Benchmark(int64_t line, const Json& root) : line_(line), root_(root) {}

  void AddRows(std::vector<ForeignRow>& rows) const {
    if (!At("/config").is_object())
      throw LineError(
          line_, "this report lacks the model and the shapes; import the benchmark.json beside it");
    for (const std::string phase : {"forward", "prefill", "decode"}) {
      if (At("/report/" + phase + "/latency").is_object()) rows.push_back(RowOf(phase));
    }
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
  std::string GpuName() const {
    const Json gpus = At("/config/environment/gpu");
    if (!gpus.is_array()) return Text("/config/environment/gpu");
    const Json ids = At("/config/backend/device_ids");
    size_t index = 0;
    if (gpus.size() > 1 &&
        !absl::SimpleAtoi(ids.is_string() ? ids.get<std::string>() : ids.dump(), &index))
      return "";
    return Text(absl::StrCat("/config/environment/gpu/", index));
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
      row.cells.insert(
          {{"backend", rocm ? "rocm" : device},
           {"device_name", TextOrNull(device == "cuda" || device == "gpu" ? GpuName() : "")}});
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
    return row;
  }

  int64_t line_;
  const Json& root_;
};

}  // namespace

ForeignFile ReadOptimumBenchmark(const JsonObjects& benchmarks) {
  ForeignFile file{.source = "optimum-benchmark"};
  for (const auto& [line, object] : benchmarks) Benchmark(line, object).AddRows(file.rows);
  return file;
}

}  // namespace ridgeline
