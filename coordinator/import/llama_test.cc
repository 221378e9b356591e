#include "coordinator/import/llama_test.h"

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_replace.h>
#include <absl/strings/str_split.h>

#include <algorithm>
#include <filesystem>
#include <regex>
#include <set>

#include "common/text/line_error.h"
#include "common/text/spelling.h"
#include "coordinator/import/identity.h"
#include "measure/keys.h"
#include "model/families/family.h"

namespace ridgeline {
namespace {

// What changes a test's speed and has no column of its own, with the values that are llama-bench's
// defaults. Stored keys rest on these, so further ones go into the next table.
const std::map<std::string, std::set<std::string>> kSettings = {
    {"n_batch", {"2048"}},
    {"n_ubatch", {"512"}},
    {"type_k", {"f16"}},
    {"type_v", {"f16"}},
    {"n_gpu_layers", {"-1", "99", "999"}},
    {"n_cpu_moe", {"0"}},
    {"split_mode", {"layer"}},
    {"main_gpu", {"0"}},
    {"no_kv_offload", {"0"}},
    {"flash_attn", {"0"}},
    {"devices", {"auto"}},
    {"tensor_split", {"0", "0.00"}},
    {"tensor_buft_overrides", {"none"}},
    {"use_mmap", {"1"}},
    {"use_direct_io", {"0"}},
    {"embeddings", {"0"}},
    {"no_op_offload", {"0"}},
    {"no_host", {"0"}},
    {"cpu_mask", {"0x0"}},
    {"cpu_strict", {"0"}},
    {"poll", {"50"}}};

const std::map<std::string, std::set<std::string>> kLaterSettings = {
    {"flash_attn", {"-1", "0", "auto"}}, {"load_mode", {"auto"}}, {"repack", {"1"}}};

// What a test measured, and when and with which build.
bool IsOutcome(const std::string& name) {
  static const std::set<std::string> others = {"n_prompt", "n_gen",     "n_depth",
                                               "test",     "test_time", "t/s"};
  return others.contains(name) || name.starts_with("build_") || name.starts_with("samples_") ||
         name.ends_with("_ts") || name.ends_with("_ns");
}

// These go into other columns, and are named only where rows differ in nothing else.
bool DescribesModelOrHost(const std::string& name) {
  static const std::set<std::string> others = {
      "cpu_info", "gpu_info", "backends", "n_threads", "cuda", "vulkan",  "metal",
      "sycl",     "opencl",   "kompute",  "rpc",       "blas", "gpu_blas"};
  return others.contains(name) || name.starts_with("model_");
}

bool IsDefault(const std::string& name, const std::string& value) {
  for (const auto* known : {&kLaterSettings, &kSettings}) {
    if (known->contains(name)) return known->at(name).contains(value);
  }
  return value == "0" || value == "none" || value == "auto";  // It is most likely switched off.
}

// Whichever system wrote the path.
std::string FileNameOf(const Fields& test) {
  const std::string path = test.Text("model_filename");
  return path.substr(path.find_last_of("/\\") + 1);
}

// Tests that differ only in a setting are unlike cases, so `kernels` names it.
void AddSettings(const LlamaTest& test, ForeignRow& row) {
  const Fields& fields = test.fields;
  const bool zero_is_chosen = test.flash_attn_is_a_mode || fields.Has("load_mode");
  std::vector<std::string> first;
  for (const auto& [name, text] : fields.values) {
    if (kSettings.contains(name) && !kSettings.at(name).contains(text))
      first.push_back(absl::StrCat(name, "=", text));
    if (IsOutcome(name)) continue;
    const std::string& value = row.settings[name] =
        name == "model_filename" ? FileNameOf(fields) : PlainSetting(text);
    const bool chosen_off = name == "flash_attn" && value == "0" && zero_is_chosen;
    if (chosen_off || !(DescribesModelOrHost(name) || IsDefault(name, value)))
      NameSetting(row, name, value);
  }
  if (std::ranges::count(row.flags, "maybe-partly-on-cpu") > 0 && fields.Has("n_threads")) {
    NameSetting(row, "n_threads", row.settings["n_threads"]);
    first.push_back("n_threads=" + fields.Text("n_threads"));
  }
  row.first_reading["kernels"] = absl::StrJoin(first, " ");
  row.evidence =
      absl::StrCat(fields.Text("t/s"), " ", PlainSetting(fields.Text("stddev_ts")), " ",
                   test.around.Text("gpu_info"), " ", ExactText(row.cells["engine_version"]));
}

// A number as in "6738415616", "6.74 B" or "3.56 GiB", and the worth of its unit. 0 for any other.
std::pair<double, double> AmountIn(const std::string& text) {
  static const std::regex amount(R"((\d{1,15}(?:[.,]\d{1,9})?) ?(M|B|MiB|GiB|))");
  static const std::map<std::string, double> units = {
      {"", 1}, {"M", 1e6}, {"B", 1e9}, {"MiB", 1 << 20}, {"GiB", 1 << 30}};
  const std::string start = absl::StrReplaceAll(text.substr(0, 40), {{",", "."}});
  std::smatch parts;
  if (!std::regex_match(start, parts, amount)) return {0, 0};
  return {std::stod(parts[1]) * units.at(parts[2]), units.at(parts[2])};
}

// `described` is as "llama 7B", which says too little without the count of parameters.
DescribedFile FileDescribedBy(const Fields& test, const std::string& described) {
  const auto [parameters, unit] = AmountIn(test.Text("model_n_params"));
  // A file may hold a few numbers that are no weights.
  return {described.substr(0, described.find(' ')), parameters, 0.005 * unit + 1024,
          AmountIn(test.Text("model_size")).first};
}

Cell PublishedModelOf(const DescribedFile& file, const std::string& model,
                      const std::string& described) {
  const NamedModel* named = FindNamedModel(model);
  if (named == nullptr && model == described)
    named = FindNamedModel(file.architecture, file.parameters, file.tolerance);
  return named != nullptr && named->name != model ? Cell(std::string(named->name)) : Cell();
}

void AddModel(const Fields& test, ForeignRow& row) {
  // As in "llama 1B Q4_K - Medium" and "gpt2 0.1B all F32".
  static const std::regex typed(R"((.*?) (?:all )?((?:[IT]?Q\d\w*|B?F\d\d|MXFP4\w*)\b.*))");
  static const std::regex type_suffix(
      R"([-._]((?:UD-|i1-)?(?:[IT]?Q\d\w*|B?FP?\d\d|MXFP4\w*))(?:-\d+-of-\d+)?$)",
      std::regex::icase);
  const std::string type = test.Text("model_type").substr(0, 200);
  std::smatch parts;
  std::string model = type;
  if (std::regex_match(type, parts, typed)) {
    const std::string weights = parts[2];
    const std::string precision = CanonicalPrecision(weights.substr(0, weights.find(' ')));
    model = parts[1];
    row.cells["precision"] = precision;
    if (!precision.starts_with("fp") && precision != "bf16") row.cells["quantization"] = weights;
  }
  // A file's name tells models of one size apart, unless it is the converter's default.
  const auto stem_of = [](const std::string& path) {
    return std::filesystem::path(path).stem().string().substr(0, 200);
  };
  const auto model_of = [&](const std::string& path) {
    const std::string stem = std::regex_replace(stem_of(path), type_suffix, "");
    const bool telling =
        !stem.empty() && stem != "model" && stem != "ggml-model" && !stem.starts_with("sha256");
    return TextOrNull(telling ? stem : model);
  };
  row.cells["model"] = model_of(FileNameOf(test));
  row.file = FileDescribedBy(test, model);
  row.cells["published_model"] = PublishedModelOf(row.file, ExactText(row.cells["model"]), model);
  row.first_reading["model"] = model_of(test.Text("model_filename"));

  // A publisher's own recipe, such as UD-Q4_K_XL, has a stock type and shows only in the name.
  const std::string weights =
      ExactText(row.first_reading["quantization"] = row.cells["quantization"]);
  const std::string stem = stem_of(FileNameOf(test));
  if (weights.empty() || !std::regex_search(stem, parts, type_suffix)) return;
  row.file.names_recipe = true;
  const std::string stock =
      absl::StrReplaceAll(weights, {{" - Small", "_S"}, {" - Medium", "_M"}, {" - Large", "_L"}});
  if (!absl::StartsWithIgnoreCase(stock, parts[1].str()))
    row.cells["quantization"] = parts[1].str();
}

// The back ends other than the CPU's, among `words`.
std::vector<std::string> GpuBackends(const Fields& test, const std::vector<std::string>& words) {
  std::vector<std::string> backends;
  for (const std::string& word : words) {
    const std::string name = absl::AsciiStrToLower(word);
    if (name != "cpu" && name != "blas" && name != "rpc") backends.push_back(name);
  }
  // Older builds have a flag for each instead, and may name no GPU.
  for (const char* name : {"cuda", "vulkan", "metal", "sycl", "opencl", "kompute"}) {
    if (test.Text(name) == "1") backends.emplace_back(name);
  }
  return backends;
}

// NULL if several were loaded, and the test does not name one's devices.
Cell OnlyBackend(std::vector<std::string> backends, const std::string& devices) {
  if (backends.size() > 1)
    std::erase_if(backends,
                  [&](const std::string& name) { return !absl::StrContains(devices, name); });
  return backends.size() == 1 ? Cell(backends.front()) : Cell();
}

// Of the listed GPUs, the one that the test was held to, or else all.
std::string GpusThatRan(const Fields& test, const std::string& listed) {
  static const std::regex one_device(R"([A-Za-z]+(\d{1,3}))");
  const std::vector<std::string> gpus = absl::StrSplit(listed, ", ");
  const std::string devices = test.Text("devices").substr(0, 100);
  std::smatch parts;
  size_t index = gpus.size();
  if (std::regex_match(devices, parts, one_device)) {
    index = std::stoul(parts[1]);
  } else if (test.Text("split_mode") == "none" && (devices.empty() || devices == "auto")) {
    index = test.Has("main_gpu") ? test.Whole("main_gpu", 0) : 0;
  }
  return index < gpus.size() ? gpus[index] : listed;
}

// `backends` and `gpu_info` list what was loaded, and not what ran.
void AddDevice(const LlamaTest& whole, ForeignRow& row) {
  const Fields& test = whole.fields;
  const std::string loaded = test.Text("backends");
  // People add a driver or a version to a back end's name, as in "ROCm 6.1".
  std::vector<std::string> names;
  for (const std::string_view entry :
       absl::StrSplit(loaded, absl::ByAnyChar(",+"), absl::SkipWhitespace())) {
    const std::pair<std::string, std::string> words =
        absl::StrSplit(absl::StripAsciiWhitespace(entry), absl::MaxSplits(' ', 1));
    names.push_back(words.first);
    if (!words.second.empty()) row.cells["driver"] = words.second;
  }
  const std::vector<std::string> backends = GpuBackends(test, names);
  const int64_t layers = test.Has("n_gpu_layers") ? test.Whole("n_gpu_layers", -2) : -1;
  const std::string devices = absl::AsciiStrToLower(test.Text("devices"));
  const bool found_none = test.Has("backends") && test.Has("cpu_info") && !test.Has("gpu_info");
  if (!test.Has("backends") && !test.Has("cuda") && backends.empty() && layers != 0) return;
  if (backends.empty() || layers == 0 || devices == "none" || found_none) {
    row.cells.insert({{"backend", "cpu"},
                      {"device_kind", "cpu"},
                      {"device_name", TextOrNull(test.Text("cpu_info"))}});
    if (test.Has("n_threads")) row.cells["threads"] = test.Whole("n_threads", 1);
    const bool may_offload =
        !backends.empty() && !found_none && devices != "none" && test.Text("no_op_offload") != "1";
    if (may_offload && test.Whole("n_prompt", 0) > 0) row.flags.emplace_back("maybe-offloaded");
    return;
  }
  const std::string listed = (test.Has("gpu_info") ? test : whole.around).Text("gpu_info");
  // Each back end numbers its own devices, and the list does not say where the next one's start.
  const std::string gpus = backends.size() == 1 ? GpusThatRan(test, listed) : listed;
  row.cells.insert(
      {{"backend", OnlyBackend(backends, devices)}, {"device_name", TextOrNull(gpus)}});
  row.first_reading.insert(
      {{"backend", OnlyBackend(GpuBackends(test, absl::StrSplit(loaded, absl::ByAnyChar(",+ "),
                                                                absl::SkipEmpty())),
                               devices)},
       {"device_name", TextOrNull(test.Text("gpu_info"))}});
  if (absl::StrContains(gpus, ',')) row.flags.emplace_back(kSeveralGpusFlag);
  // The file does not say how many layers the model has, and 99 is the usual way to ask for all.
  if (layers > 0 && layers < 99) row.flags.emplace_back("maybe-partly-on-cpu");
}

void AddWork(const LlamaTest& test, ForeignRow& row) {
  const Fields& fields = test.fields;
  // In a fork's "tg64@pp512", the prompt is not timed.
  const bool after_prompt = absl::StrContains(fields.Text("test"), "@pp");
  const int64_t prompt = after_prompt ? 0 : fields.Whole("n_prompt", 0);
  const int64_t generated = fields.Whole("n_gen", 0);
  const int64_t depth = fields.Has("n_depth") ? fields.Whole("n_depth", 0)
                        : after_prompt        ? fields.Whole("n_prompt", 0)
                                              : 0;
  if (prompt + generated == 0) throw LineError(fields.line, "the test has no tokens; remove it");
  row.cells.insert({{"phase", prompt == 0      ? "decode"
                              : generated == 0 ? "prefill"
                                               : "prefill+decode"},
                    {"batch_size", int64_t{1}},
                    {"sequence_length", prompt == 0 ? depth : prompt},
                    {"new_tokens", CountOrNull(generated)},
                    {"tokens_per_sec", fields.Positive("avg_ts")}});
  if (prompt > 0) row.cells["cached_tokens"] = CountOrNull(depth);
  if (!fields.Has("avg_ns")) return;
  const double total_s = fields.Whole("avg_ns", 1) / 1e9;
  // One is a mean of times and the other of rates, so they agree only roughly.
  const double agreement = fields.Positive("avg_ts") * total_s / (prompt + generated);
  if (agreement < 0.9 || agreement > 50)
    throw LineError(fields.line,
                    "avg_ts does not fit avg_ns; a spreadsheet may have misread a decimal mark, so "
                    "import the original file");
  const double steps = prompt == 0 ? generated : 1;
  row.cells["latency_mean_s"] = total_s / steps;
  for (const double sample : test.samples_ns) row.samples.push_back(sample / 1e9 / steps);
}

Cell BuildOf(const Fields& test) {
  if (!test.Has("build_commit") && !test.Has("build_number")) return {};
  return absl::StrCat("llama.cpp ", test.Text("build_number"), " (", test.Text("build_commit"),
                      ")");
}

void AddWhen(const LlamaTest& whole, ForeignRow& row) {
  const Fields& test = whole.fields;
  const Cell own = row.first_reading["engine_version"] = BuildOf(test);
  row.cells["engine_version"] = own.index() != 0 ? own : BuildOf(whole.around);
  if (test.Has("test_time")) row.cells["measured_at"] = test.Time("test_time");
}

// ROCm calls many unlike GPUs "AMD Radeon Graphics".
void NameChips(const LlamaTest& test, ForeignRow& row) {
  const std::string listed = test.around.Text("gpu_info");
  if (test.gpus_with_chips.empty() || test.gpus_with_chips == listed ||
      row.cells["device_name"] != Cell(GpusThatRan(test.fields, listed)))
    return;
  KeepStoredReading(row, "llama-bench");
  row.cells["device_name"] = GpusThatRan(test.fields, test.gpus_with_chips);
}

}  // namespace

bool IsOfLlamaBench(const std::string& name) {
  return IsOutcome(name) || DescribesModelOrHost(name) || kSettings.contains(name) ||
         kLaterSettings.contains(name);
}

ForeignRow RowOfLlamaTest(const LlamaTest& test) {
  ForeignRow row{.line = test.fields.line};
  AddWork(test, row);
  AddModel(test.fields, row);
  AddDevice(test, row);
  AddWhen(test, row);
  AddSettings(test, row);
  NameChips(test, row);
  return row;
}

}  // namespace ridgeline
