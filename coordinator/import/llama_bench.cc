// The formats that llama-bench writes.
#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_split.h>

#include <absl/strings/strip.h>
#include <nlohmann/json.hpp>
#include <regex>

#include "common/text/line_error.h"
#include "coordinator/analysis/hardware.h"
#include "coordinator/import/formats.h"
#include "coordinator/import/llama_test.h"

namespace ridgeline {
namespace {

ForeignFile FileOf(const std::vector<LlamaTest>& tests) {
  ForeignFile file{.source = "llama-bench"};
  for (const LlamaTest& test : tests) file.rows.push_back(RowOfLlamaTest(test));
  return file;
}

// Gives each row the GPUs that the log before its table lists, and the build that follows it.
void AddWhatSurrounds(std::string_view text, std::vector<LlamaTest>& tests) {
  static const std::regex cuda(R"(\s*Device (\d+): ([^,]+),(?: (gfx[0-9a-f]+))?.*)");
  static const std::regex vulkan(
      R"((?:ggml_vulkan: (\d+) =|Vulkan(\d+):) (.*?)(?: \([^()]*\))? \| uma.*)");
  static const std::regex build(R"(\s*build: (\w+) \((\d+)\)\s*)");
  std::map<std::string, std::string> gpus;  // By the back end's family.
  auto next = tests.begin();
  auto unbuilt = tests.begin();
  int64_t number = 0;
  for (const std::string_view whole : absl::StrSplit(text, '\n')) {
    const std::string line(whole.substr(0, 400));
    std::smatch parts;
    const auto list = [&](const char* family, const std::string& index, const std::string& name) {
      gpus[family] = index == "0" ? name : absl::StrCat(gpus[family], ", ", name);
    };
    if (++number; next != tests.end() && next->fields.line == number) {
      const bool on_vulkan = absl::StrContainsIgnoreCase(next->fields.Text("backends"), "vulkan");
      if (const std::string& names = gpus[on_vulkan ? "vulkan" : "cuda"]; !names.empty())
        next->around.values["gpu_info"] = names;
      if (!on_vulkan) next->gpus_with_chips = gpus["chips"];
      ++next;
    } else if (std::regex_match(line, parts, cuda)) {
      list("cuda", parts[1], parts[2]);
      const bool needs_chip = parts[3].matched && ChipNameOf(parts[2]).is_generic();
      list("chips", parts[1], parts[2].str() + (needs_chip ? " (" + parts[3].str() + ")" : ""));
    } else if (std::regex_match(line, parts, vulkan)) {
      list("vulkan", parts[1].str() + parts[2].str(), parts[3]);
    } else if (std::regex_match(line, parts, build)) {
      for (; unbuilt != next; ++unbuilt)
        unbuilt->around.values.insert({{"build_commit", parts[1]}, {"build_number", parts[2]}});
      gpus.clear();  // The next table is another run's, perhaps on another machine.
    }
  }
}

// People gather llama-bench's rows from many machines in a table with further columns. Any of those
// that is not known here, such as a source, is no setting.
void TakeCollectorsColumns(Fields& row) {
  if (row.Has("depth")) row.values["n_depth"] = row.Text("depth");
  if (row.Has("device"))
    row.values[row.Text("backends") == "CPU" ? "cpu_info" : "gpu_info"] = row.Text("device");
  if (row.Has("quantization"))
    row.values["model_filename"] = "model-" + row.Text("quantization") + ".gguf";
  std::erase_if(row.values, [](const auto& entry) { return !IsOfLlamaBench(entry.first); });
}

// Gives a Markdown row the names and values of the other formats.
Fields FromMarkdown(Fields row) {
  const bool is_collected = !row.Has("t/s") && row.Has("tokens_per_sec");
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
                                                           {"dio", "use_direct_io"},
                                                           {"lm", "load_mode"},
                                                           {"fitt", "fit_target"},
                                                           {"fitc", "fit_min_ctx"},
                                                           {"size", "model_size"},
                                                           {"params", "model_n_params"},
                                                           {"tokens_per_sec", "t/s"}};
  static const std::regex test(R"((?:pp ?(\d+))?\+?(?:tg ?(\d+))?(?: ?@ ?(?:d|pp)(\d+))?)",
                               std::regex::icase);
  const std::string work = row.Text("test").substr(0, 100);
  std::smatch parts;
  if (!std::regex_match(work, parts, test))
    throw LineError(row.line, "the test '" + work +
                                  "' is not as in pp512, tg128 or pp512+tg128 @ d1024; correct it");
  for (const auto& [brief, name] : names) {
    if (row.Has(brief)) row.values[name] = row.values.extract(brief).mapped();
  }
  int part = 0;
  for (const char* name : {"n_prompt", "n_gen", "n_depth"})
    row.values[name] = parts[++part].matched ? parts[part].str() : "0";
  if (is_collected) TakeCollectorsColumns(row);
  const std::string rate = row.Text("t/s");
  row.values["avg_ts"] = rate.substr(0, rate.find_first_not_of("0123456789.,"));
  return row;
}

}  // namespace

ForeignRow RowOfLlamaMarkdown(const Fields& row) { return RowOfLlamaTest({FromMarkdown(row)}); }

std::optional<ForeignFile> ReadLlamaBenchTable(std::string_view text) {
  auto table = FindTable(text, {"n_prompt", "n_gen", "avg_ts"});
  const bool markdown = !table;
  if (markdown) {
    table = FindTable(text, [named = NamesBenchy(text)](const Headings& headings) {
      const auto has = [&](const char* name) { return std::ranges::count(headings, name) > 0; };
      return has("model") && has("test") &&
             (has("t/s") || (has("tokens_per_sec") && has("params"))) &&
             !HeadsBenchyTable(headings, named);
    });
  }
  if (!table) return std::nullopt;
  std::vector<LlamaTest> tests;
  int64_t skipped = 0;
  for (const Fields& row : table->rows) {
    // A log line has few commas, and so fills only the first cells.
    if (markdown ? row.values.size() == 1 || (!row.Has("test") && !row.Has("t/s"))
                 : !row.Has("n_prompt") && !row.Has("avg_ts") && row.values.size() < 5) {
      ++skipped;
    } else {
      tests.push_back({markdown ? FromMarkdown(row) : row});
    }
  }
  if (markdown) AddWhatSurrounds(text, tests);
  ForeignFile file = FileOf(tests);
  file.passed_over = table->passed_over;
  file.tables = table->headers;
  if (skipped > 0) file.notes.push_back(absl::StrCat("lines that hold no test: ", skipped));
  return file;
}

// Each test is one line, whose values are all quoted and never escaped.
std::optional<ForeignFile> ReadLlamaBenchSql(std::string_view text) {
  std::vector<LlamaTest> tests;
  int64_t number = 0;
  for (std::string_view line : absl::StrSplit(text, '\n')) {
    ++number;
    line = absl::StripAsciiWhitespace(line);
    if (!line.starts_with("INSERT INTO ") || !absl::StrContains(line, "avg_ts")) continue;
    const std::pair<std::string_view, std::string_view> lists =
        absl::StrSplit(line.substr(line.find('(') + 1), ") VALUES ('");
    const std::vector<std::string> names = absl::StrSplit(lists.first, ", ");
    const std::vector<std::string> values =
        absl::StrSplit(absl::StripSuffix(lists.second, "');"), "', '");
    if (!line.ends_with("');") || names.size() != values.size())
      throw LineError(number, "the statement lacks a value for each column; mend it, or remove it");
    Fields& fields = tests.emplace_back(LlamaTest{{.line = number}}).fields;
    for (size_t i = 0; i < names.size(); ++i) {
      if (const std::string_view value = absl::StripAsciiWhitespace(values[i]); !value.empty())
        fields.values[names[i]] = value;
    }
  }
  return tests.empty() ? std::nullopt : std::optional(FileOf(tests));
}

bool IsLlamaBenchTest(const nlohmann::json& object) { return object.contains("avg_ts"); }

ForeignFile ReadLlamaBenchJson(const JsonObjects& tests) {
  std::vector<LlamaTest> read;
  for (const auto& [line, object] : tests) {
    LlamaTest& test = read.emplace_back(LlamaTest{{.line = line}});
    test.flash_attn_is_a_mode = object.contains("flash_attn") && object["flash_attn"].is_number();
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
