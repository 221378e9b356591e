// llama-benchy's tables and JSON. They look like llama-bench's, but time requests to a server: a
// depth is sent with the prompt, and a decode follows both.

#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>

#include <cmath>
#include <regex>

#include "common/text/line_error.h"
#include "coordinator/import/formats.h"
#include "coordinator/import/identity.h"
#include "coordinator/import/llama_test.h"
#include "coordinator/import/load_test.h"
#include "measure/keys.h"

namespace ridgeline {
namespace {

const std::set<std::string> kBenchyFigures = {"peak_t/s",    "ttfr_ms", "est_ppt_ms",
                                              "e2e_ttft_ms", "ttft_ms", "sar",
                                              "t/s_total",   "t/s_req", "peak_t/s_req"};

struct BenchyTest {
  const Fields* fields = nullptr;
  bool loads_context = false;  // With prefix caching, the request that sends the depth alone.
  bool is_prefill = false;
  int64_t tokens = 0;
  int64_t depth = 0;
  int64_t users = 0;  // 0 in a table for one.
};

BenchyTest BenchyTestOf(const Fields& row) {
  static const std::regex form(
      R"((?:ctx_(pp|tg)|(pp|tg) ?(\d{1,9}))(?: ?@ ?d(\d{1,9}))?(?: ?\(c(\d{1,9})\))?)",
      std::regex::icase);
  const std::string name = row.Text("test").substr(0, 100);
  std::smatch parts;
  if (!std::regex_match(name, parts, form))
    throw LineError(row.line, "the test '", name,
                    "' is not as in pp2048, tg32 @ d4096 or ctx_pp @ d4096; correct it");
  const auto count = [&](int part) { return parts[part].matched ? std::stoll(parts[part]) : 0; };
  return {&row,     parts[1].matched, absl::EqualsIgnoreCase(parts[1].str() + parts[2].str(), "pp"),
          count(3), count(4),         count(5)};
}

// Of a cell as "40.00 ± 0.10".
double MeanIn(Fields row, const std::string& name) {
  if (row.Has(name)) {
    std::string& text = row.values[name];
    text.resize(std::min({text.find("±"), text.find("+/-"), text.find('%'), text.size()}));
  }
  return row.Amount(name);
}

const char* RateHeadingOf(const Fields& row) { return row.Has("t/s_total") ? "t/s_total" : "t/s"; }

class BenchyReader {
 public:
  explicit BenchyReader(const std::vector<BenchyTest>& tests) : tests_(tests) {}

  ForeignRow RowAt(size_t index) const {
    const BenchyTest& test = tests_[index];
    const Fields& fields = *test.fields;
    ForeignRow row{.line = fields.line};
    if (!test.loads_context && !fields.Has("t/s_total")) {
      row = RowOfLlamaMarkdown(fields);
      KeepStoredReading(row, "llama-bench");
      row.cells.clear();
      row.settings.clear();
    }
    const double rate = MeanIn(fields, RateHeadingOf(fields));
    const int64_t users = std::max<int64_t>(test.users, 1);
    if (rate == 0) throw LineError(fields.line, "t/s must be above zero; remove the row");
    row.cells.insert({{"model", TextOrNull(fields.Text("model"))},
                      {"phase", test.is_prefill ? "prefill" : "decode"},
                      {"batch_size", users},
                      {"tokens_per_sec", rate}});
    if (test.is_prefill) {
      const bool cached =
          !test.loads_context &&
          FindsDepthCached(index, fields.Has("t/s_req") ? MeanIn(fields, "t/s_req") : rate);
      const int64_t computed = test.tokens + (cached ? 0 : test.depth);
      row.cells.insert({{"sequence_length", computed},
                        {"cached_tokens", CountOrNull(cached ? test.depth : 0)},
                        {"latency_mean_s", static_cast<double>(users) * computed / rate}});
    } else {
      AddDecode(index, row);
      row.cells["latency_mean_s"] = users / rate;
    }
    if (fields.Has("sar")) {
      row.cells["acceptance"] = MeanIn(fields, "sar") / 100;
      row.flags.emplace_back(kSpeculativeFlag);
    }
    for (const auto& [name, text] : fields.values) {
      if (!kBenchyFigures.contains(name) && name != "test" && name != "t/s")
        row.settings[name] = PlainSetting(text);
    }
    return row;
  }

 private:
  // The nearest row of that depth and kind, among the few that one run of the tool writes.
  const BenchyTest* Near(size_t index, int step, bool loads_context, bool is_prefill) const {
    for (int distance = 1; distance <= 2; ++distance) {
      const size_t at = index + step * distance;
      if (at >= tests_.size() || tests_[at].depth != tests_[index].depth ||
          tests_[at].users != tests_[index].users)
        break;
      if (tests_[at].loads_context == loads_context && tests_[at].is_prefill == is_prefill)
        return &tests_[at];
    }
    return nullptr;
  }

  // People trim tables, so the tokens that the rate and the time imply decide where they can.
  bool FindsDepthCached(size_t index, double rate) const {
    const BenchyTest& test = tests_[index];
    if (Near(index, -1, /*loads_context=*/true, /*is_prefill=*/true) != nullptr) return true;
    if (!test.fields->Has("est_ppt_ms")) return false;
    const double counted = rate * MeanIn(*test.fields, "est_ppt_ms") / 1000;
    return counted * counted < 1.0 * test.tokens * (test.tokens + test.depth);
  }

  // Each row has only one of its request's two lengths.
  void AddDecode(size_t index, ForeignRow& row) const {
    const BenchyTest& test = tests_[index];
    const BenchyTest* const other =
        Near(index, test.loads_context ? 1 : -1, /*loads_context=*/false, !test.loads_context);
    if (test.loads_context) {
      row.cells["sequence_length"] = test.depth;
      if (other != nullptr) row.cells["new_tokens"] = other->tokens;
    } else {
      row.cells["new_tokens"] = test.tokens;
      if (other != nullptr) row.cells["sequence_length"] = other->tokens + test.depth;
    }
  }

  const std::vector<BenchyTest>& tests_;
};

}  // namespace

bool HeadsBenchyTable(const Headings& headings, bool names_the_tool) {
  const auto has = [&](const std::string& name) { return std::ranges::count(headings, name) > 0; };
  return has("model") && has("test") && (has("t/s") || has("t/s_total")) &&
         (has("t/s_total") || has("peak_t/s") || has("ttfr_ms") || has("est_ppt_ms") ||
          has("e2e_ttft_ms") || (names_the_tool && !has("backend") && !has("size")));
}

bool NamesBenchy(std::string_view text) { return absl::StrContains(text, "llama-benchy ("); }

std::optional<ForeignFile> ReadBenchyTable(std::string_view text) {
  const auto table = FindTable(text, [named = NamesBenchy(text)](const Headings& headings) {
    return HeadsBenchyTable(headings, named);
  });
  if (!table) return std::nullopt;
  ForeignFile file{
      .source = "llama-benchy", .passed_over = table->passed_over, .tables = table->headers};
  std::vector<BenchyTest> tests;
  for (const Fields& row : table->rows) {
    if (row.Has("test") || row.Has("t/s")) tests.push_back(BenchyTestOf(row));
  }
  const BenchyReader reader(tests);
  for (size_t i = 0; i < tests.size(); ++i) {
    // It has no rate for an answer that came in one piece.
    if (tests[i].fields->Has(RateHeadingOf(*tests[i].fields))) file.rows.push_back(reader.RowAt(i));
  }
  if (const size_t skipped = table->rows.size() - file.rows.size(); skipped > 0)
    file.notes.push_back(absl::StrCat("lines that hold no rate: ", skipped));
  return file;
}

bool IsBenchyReport(const nlohmann::json& object) {
  return object.contains("/benchmarks/0/prompt_size"_json_pointer);
}

ForeignFile ReadBenchyJson(const JsonObjects& reports) {
  ForeignFile file{.source = "llama-benchy"};
  for (const auto& [line, report] : reports) {
    const LoadTest whole(line, report);
    const bool caches = whole.At({"/prefix_caching_enabled"}) == true;
    for (const nlohmann::json& entry : whole.At({"/benchmarks"})) {
      const LoadTest test(line, entry);
      const auto count = [](double figure) { return int64_t{std::llround(figure)}; };
      const int64_t users = count(test.Required("/concurrency"));
      const int64_t depth = count(test.Figure("/context_size"));
      const bool loads_context = test.At({"/is_context_prefill_phase"}) == true;
      const int64_t prompt = depth + (loads_context ? 0 : count(test.Required("/prompt_size")));
      const int64_t cached = caches && !loads_context ? depth : 0;
      const auto add = [&](const char* phase, double rate, int64_t tokens,
                           std::map<std::string, Cell> cells) {
        if (rate == 0) return;
        cells.insert({{"model", TextOrNull(whole.Text({"/model"}))},
                      {"phase", phase},
                      {"batch_size", users},
                      {"tokens_per_sec", rate},
                      {"latency_mean_s", static_cast<double>(users) * tokens / rate}});
        file.rows.push_back({.line = line, .cells = std::move(cells)});
      };
      add("prefill", test.Figure("/pp_throughput/mean"), prompt - cached,
          {{"sequence_length", prompt - cached}, {"cached_tokens", CountOrNull(cached)}});
      add("decode", test.Figure("/tg_throughput/mean"), 1,
          {{"sequence_length", prompt}, {"new_tokens", count(test.Required("/response_size"))}});
    }
  }
  return file;
}

}  // namespace ridgeline
