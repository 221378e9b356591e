#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_split.h>

#include <filesystem>
#include <nlohmann/json.hpp>
#include <regex>
#include <set>

#include "common/clock.h"
#include "common/spelling.h"
#include "coordinator/import/formats.h"
#include "coordinator/text/line_error.h"

namespace ridgeline {
namespace {

struct Test {
  Fields fields;
  std::vector<double> samples_ns;
};

// What changes a test's speed and has no column of its own, with the values that are llama-bench's
// defaults.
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

// Tests that differ only in a setting are unlike cases, so `kernels` names it.
void AddSettings(const Fields& test, ForeignRow& row) {
  std::vector<std::string> settings;
  for (const auto& [name, defaults] : kSettings) {
    if (test.Has(name) && !defaults.contains(test.Text(name)))
      settings.push_back(name + "=" + test.Text(name));
  }
  if (std::ranges::count(row.flags, "maybe-partly-on-cpu") > 0 && test.Has("n_threads"))
    settings.push_back("n_threads=" + test.Text("n_threads"));
  row.cells["kernels"] = TextOrNull(absl::StrJoin(settings, " "));
}

void AddModel(const Fields& test, ForeignRow& row) {
  // As in "llama 1B Q4_K - Medium" and "gpt2 0.1B all F32".
  static const std::regex typed(R"((.*?) (?:all )?((?:[IT]?Q\d\w*|B?F\d\d|MXFP4\w*)\b.*))");
  static const std::regex type_suffix(
      R"([-._](?:UD-|i1-)?(?:[IT]?Q\d\w*|B?FP?\d\d|MXFP4\w*)(?:-\d+-of-\d+)?$)", std::regex::icase);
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
  const std::string stem = std::regex_replace(
      std::filesystem::path(test.Text("model_filename")).stem().string().substr(0, 200),
      type_suffix, "");
  const bool telling =
      !stem.empty() && stem != "model" && stem != "ggml-model" && !stem.starts_with("sha256");
  row.cells["model"] = TextOrNull(telling ? stem : model);
}

// `backends` and `gpu_info` list what was loaded, and not what ran.
void AddDevice(const Fields& test, ForeignRow& row) {
  std::vector<std::string> backends;
  for (const std::string_view listed :
       absl::StrSplit(test.Text("backends"), absl::ByAnyChar(",+ "), absl::SkipEmpty())) {
    const std::string name = absl::AsciiStrToLower(listed);
    if (name != "cpu" && name != "blas" && name != "rpc") backends.push_back(name);
  }
  // Older builds have a flag for each instead, and may name no GPU.
  for (const char* name : {"cuda", "vulkan", "metal", "sycl", "opencl", "kompute"}) {
    if (test.Text(name) == "1") backends.emplace_back(name);
  }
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
  if (backends.size() > 1)
    std::erase_if(backends,
                  [&](const std::string& name) { return !absl::StrContains(devices, name); });
  if (backends.size() == 1) row.cells["backend"] = backends.front();
  row.cells["device_name"] = TextOrNull(test.Text("gpu_info"));
  if (absl::StrContains(test.Text("gpu_info"), ',')) row.flags.emplace_back("several-gpus");
  // The file does not say how many layers the model has, and 99 is the usual way to ask for all.
  if (layers > 0 && layers < 99) row.flags.emplace_back("maybe-partly-on-cpu");
}

void AddWork(const Test& test, ForeignRow& row) {
  const Fields& fields = test.fields;
  const int64_t prompt = fields.Whole("n_prompt", 0);
  const int64_t generated = fields.Whole("n_gen", 0);
  const int64_t depth = fields.Has("n_depth") ? fields.Whole("n_depth", 0) : 0;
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

void AddWhen(const Fields& test, ForeignRow& row) {
  if (test.Has("build_commit") || test.Has("build_number")) {
    row.cells["engine_version"] =
        absl::StrCat("llama.cpp ", test.Text("build_number"), " (", test.Text("build_commit"), ")");
  }
  if (!test.Has("test_time")) return;
  absl::Time time = ParseUtc(test.Text("test_time"));
  if (time == absl::InfinitePast() &&
      !absl::ParseTime("%Y-%m-%d %H:%M:%S", test.Text("test_time"), &time, nullptr)) {
    throw LineError(test.line, "test_time '" + test.Text("test_time") +
                                   "' is not as in 2026-01-31T09:00:00Z; import the original file");
  }
  row.cells["measured_at"] = FormatUtc(time);
}

ForeignFile FileOf(const std::vector<Test>& tests) {
  ForeignFile file{.source = "llama-bench"};
  for (const Test& test : tests) {
    ForeignRow& row = file.rows.emplace_back(ForeignRow{.line = test.fields.line});
    AddWork(test, row);
    AddModel(test.fields, row);
    AddDevice(test.fields, row);
    AddWhen(test.fields, row);
    AddSettings(test.fields, row);
  }
  return file;
}

// Gives a Markdown row the names and values of the other formats.
Fields FromMarkdown(Fields row) {
  static const std::map<std::string, std::string> names = {{"model", "model_type"},
                                                           {"backend", "backends"},
                                                           {"ngl", "n_gpu_layers"},
                                                           {"threads", "n_threads"},
                                                           {"fa", "flash_attn"},
                                                           {"sm", "split_mode"},
                                                           {"mmap", "use_mmap"},
                                                           {"nkvo", "no_kv_offload"},
                                                           {"dev", "devices"},
                                                           {"ts", "tensor_split"},
                                                           {"ot", "tensor_buft_overrides"},
                                                           {"embd", "embeddings"},
                                                           {"nopo", "no_op_offload"},
                                                           {"noh", "no_host"},
                                                           {"dio", "use_direct_io"}};
  static const std::regex test(R"((?:pp ?(\d+))?\+?(?:tg ?(\d+))?(?: ?@ ?d(\d+))?)",
                               std::regex::icase);
  const std::string work = row.Text("test").substr(0, 100);
  std::smatch parts;
  if (!std::regex_match(work, parts, test))
    throw LineError(row.line, "the test '" + work +
                                  "' is not as in pp512, tg128 or pp512+tg128 @ d1024; correct it");
  for (const auto& [brief, name] : names) {
    if (row.Has(brief)) row.values[name] = row.Text(brief);
  }
  int part = 0;
  for (const char* name : {"n_prompt", "n_gen", "n_depth"})
    row.values[name] = parts[++part].matched ? parts[part].str() : "0";
  const std::string rate = row.Text("t/s");
  row.values["avg_ts"] = rate.substr(0, rate.find_first_not_of("0123456789.,"));
  return row;
}

}  // namespace

std::optional<ForeignFile> ReadLlamaBenchTable(std::string_view text) {
  auto table = FindTable(text, {"n_prompt", "n_gen", "avg_ts"});
  const bool markdown = !table;
  if (markdown) table = FindTable(text, {"model", "test", "t/s"});
  if (!table) return std::nullopt;
  std::vector<Test> tests;
  int64_t skipped = 0;
  for (const Fields& row : *table) {
    // A log line has few commas, and so fills only the first cells.
    if (!markdown && !row.Has("n_prompt") && !row.Has("avg_ts") && row.values.size() < 5) {
      ++skipped;
    } else {
      tests.push_back({markdown ? FromMarkdown(row) : row});
    }
  }
  ForeignFile file = FileOf(tests);
  if (skipped > 0) file.notes.push_back(absl::StrCat("lines that hold no test: ", skipped));
  return file;
}

ForeignFile ReadLlamaBenchJson(const JsonObjects& tests) {
  std::vector<Test> read;
  for (const auto& [line, object] : tests) {
    Test& test = read.emplace_back(Test{{.line = line}});
    for (const auto& [name, value] : object.items()) {
      const std::string text =
          value.is_string()    ? std::string(absl::StripAsciiWhitespace(value.get<std::string>()))
          : value.is_boolean() ? (value.get<bool>() ? "1" : "0")
          : value.is_number()  ? value.dump()
                               : "";
      if (!text.empty()) test.fields.values[name] = text;
    }
    for (const nlohmann::json& sample : object.value("samples_ns", nlohmann::json::array())) {
      if (!sample.is_number() || sample <= 0)
        throw LineError(line, "samples_ns must hold numbers above zero; correct it");
      test.samples_ns.push_back(sample.get<double>());
    }
  }
  return FileOf(read);
}

}  // namespace ridgeline
