// The result files of `vllm bench serve` and of SGLang's `bench_serving`, which descends from it.

#include <absl/strings/ascii.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_split.h>

#include <cmath>
#include <set>

#include "common/system/clock.h"
#include "common/text/line_error.h"
#include "common/text/spelling.h"
#include "coordinator/analysis/row_flags.h"
#include "coordinator/import/formats.h"
#include "coordinator/import/identity.h"
#include "coordinator/import/load_test.h"
#include "measure/sampling.h"

namespace ridgeline {
namespace {

constexpr const char* kVllmSource = "vllm-bench";

// The two tools' names for a whole request's time.
std::string LatencyKey(const LoadTest& test, const char* statistic) {
  return absl::StrCat("/", statistic, IsSglangRun(test.json()) ? "_e2e_latency_ms" : "_e2el_ms");
}

bool HasRate(const LoadTest& test) { return test.At({"/request_rate"}).is_number(); }

void TakeServingFigures(LoadTest& test, double good) {
  test.SetRequests(good, std::max(test.Figure("/num_prompts") - good, test.Figure("/failed")),
                   test.Required("/total_input_tokens") / good,
                   test.Required("/total_output_tokens") / good);
  test.row().cells["tokens_per_sec"] = test.Required("/output_throughput");
  test.Take("requests_per_sec", "/request_throughput");
  test.Take("latency_s", LatencyKey(test, "median"), 1e-3);
  test.Take("latency_mean_s", LatencyKey(test, "mean"), 1e-3);
  test.Take("ttft_s", "/median_ttft_ms", 1e-3);
  test.Take("tpot_s", "/median_tpot_ms", 1e-3);
  if (test.Figure("/total_output_tokens") - good >= kSamplesForP99)
    test.Take("itl_p99_s", "/p99_itl_ms", 1e-3);
  if (good >= kSamplesForP99) {
    test.Take("latency_p99_s", LatencyKey(test, "p99"), 1e-3);
    test.Take("ttft_p99_s", "/p99_ttft_ms", 1e-3);
    test.Take("tpot_p99_s", "/p99_tpot_ms", 1e-3);
  }
}

// With the rate "inf", `all` requests start at once. It is 0 if that is unknown, or if they do not.
void TakeUsers(LoadTest& test, double all) {
  const double limit = test.Figure("/max_concurrency");
  const double most = HasRate(test) || all == 0 ? limit : limit > 0 ? std::min(limit, all) : all;
  test.row().cells["batch_size"] = CountOrNull(std::llround(most));
}

// Otherwise they follow a rate, a ramp or a trace, or the file does not say.
bool StartsAllAtOnce(const LoadTest& test, int64_t line) {
  const std::string rate = absl::AsciiStrToLower(test.Text({"/request_rate"}));
  if (!rate.empty() && rate != "inf" && rate != "infinity" && rate != "trace")
    throw LineError(line, "request_rate is no number, and not inf; import the original file");
  return rate.starts_with("inf") && test.Text({"/ramp_up_strategy"}).empty();
}

// All that the second release read, of either tool's run.
ForeignRow& StartServingRow(LoadTest& test, double good) {
  ForeignRow& row = test.row();
  TakeServingFigures(test, good);
  TakeUsers(test, test.Figure("/num_prompts"));
  row.cells["model"] = TextOrNull(test.Text({"/model_id"}));
  row.flags.emplace_back("with-ramps");
  if (HasRate(test)) {
    test.Take("request_rate", "/request_rate");
    if (test.Figure("/max_concurrency") > 0) row.flags.emplace_back(kQueueUntimedFlag);
    if (const double burstiness = test.Figure("/burstiness"); burstiness != 0 && burstiness != 1)
      NameSetting(row, "burstiness", absl::StrCat(burstiness));
  }
  for (const std::string name : {"backend", "label", "ramp_up_strategy"}) {
    if (!test.Text({"/" + name}).empty()) row.settings[name] = test.Text({"/" + name});
  }
  if (absl::Time time; absl::ParseTime("%Y%m%d-%H%M%S", test.Text({"/date"}), &time, nullptr))
    row.cells["measured_at"] = FormatUtc(time);
  KeepStoredReading(row, kVllmSource);
  return row;
}

// Both tools wait for every request, so an overload shows as a run that outlasts its arrivals.
void JudgeArrivals(LoadTest& test, double good, double sent) {
  const double rate = HasRate(test) ? test.Figure("/request_rate") : 0;
  if (rate == 0) return;
  ForeignRow& row = test.row();
  const auto seconds = [&](const std::string& place) { return test.Figure(place) / 1000; };
  const double gaps = test.Figure("/total_output_tokens") / good - 1;
  const double ttft_s = seconds("/median_ttft_ms");
  const double timed_s =
      std::max(seconds(LatencyKey(test, "mean")), seconds(LatencyKey(test, "median")));
  const double usual_s = timed_s > 0 ? timed_s : ttft_s + gaps * seconds("/median_tpot_ms");
  // vLLM leaves whole requests' times out by default. Of answers of unlike lengths, the longest
  // are some four times the mean.
  const double longest = gaps == std::round(gaps) ? 1 : 4;
  const double long_gap_s = std::max(seconds("/p99_tpot_ms"), seconds("/median_tpot_ms"));
  const double long_s =
      seconds(LatencyKey(test, "p99")) > 0
          ? LongRequestSeconds(ttft_s, seconds("/p99_ttft_ms"), seconds(LatencyKey(test, "p99")))
          : std::max(usual_s, ttft_s + longest * gaps * long_gap_s);
  const double duration = test.Figure("/total_output_tokens") / test.Required("/output_throughput");
  // By Little's law, the rate needs this many at once.
  const double limit = test.Figure("/max_concurrency");
  const bool outgrows_limit = limit > 0 && sent > limit && rate * usual_s > 1.1 * limit;
  if (outgrows_limit || Arrivals{rate, duration, sent, long_s}.Overload()) {
    row.flags.emplace_back(kOverloadedFlag);
  } else if (sent / rate < usual_s) {
    row.flags.emplace_back(kTooShortFlag);
  }
}

bool HasAnyWord(const std::string& name, const std::set<std::string_view>& words) {
  const std::vector<std::string> own =
      absl::StrSplit(absl::AsciiStrToLower(name), absl::ByAnyChar("_-. "));
  return std::ranges::any_of(own, [&](const std::string& word) { return words.contains(word); });
}

// A secret, or what changes with each run of one set-up.
bool SaysNothingOfSetup(const std::string& name) {
  return HasAnyWord(name, {"key", "password", "secret", "token", "seed", "date", "time",
                           "timestamp", "run", "port", "ports", "pid"});
}

// Empty for null, a list or an object.
std::string SettingText(const nlohmann::json& value) {
  if (value.is_string()) return value.get<std::string>();
  return value.is_number() || value.is_boolean() ? PlainSetting(value.dump()) : "";
}

// The pairs of `--metadata` stand among the tool's own keys, as text. They are always named, since
// the tool writes a file for each run. `vllm bench sweep` adds its options there too.
void AddVllmMetadata(LoadTest& test) {
  static const std::set<std::string_view> own = {
      "endpoint_type", "backend",     "model_id", "tokenizer_id", "num_prompts",
      "completed",     "burstiness",  "failed",   "duration",     "max_concurrent_requests",
      "rtfx",          "request_rate"};
  static const std::set<std::string_view> of_load_or_outcome = {
      "qps", "rps", "rate", "concurrency", "users", "ms", "throughput", "goodput", "per"};
  for (const auto& [name, value] : test.json().items()) {
    const std::string text = SettingText(value);
    if (text.empty() || own.contains(name) || SaysNothingOfSetup(name) ||
        HasAnyWord(name, of_load_or_outcome) || name.starts_with("total_") ||
        name.starts_with("spec_decode_"))
      continue;
    if (!value.is_number_float()) test.row().settings[name] = text;
    if (value.is_string()) NameSetting(test.row(), name, text);
  }
}

std::optional<ForeignRow> RowOfVllm(LoadTest test) {
  const double good = test.Figure("/completed");
  if (good == 0) return std::nullopt;
  ForeignRow& row = StartServingRow(test, good);
  if (!StartsAllAtOnce(test, row.line)) TakeUsers(test, 0);
  AddVllmMetadata(test);
  if (test.Figure("/spec_decode_draft_tokens") > 0) {
    row.cells["acceptance"] = test.Figure("/spec_decode_acceptance_rate") / 100;
    row.flags.emplace_back(kSpeculativeFlag);
  }
  JudgeArrivals(test, good, good + std::get<int64_t>(row.cells["failed_requests"]));
  return row;
}

void AddSglangServer(const LoadTest& server, ForeignRow& row) {
  if (const std::string model = server.Text({"/model_path"}); !model.empty())
    row.cells["model"] = model;
  if (const std::string version = server.Text({"/version"}); !version.empty())
    row.cells["engine_version"] = "SGLang " + version;
  const std::string type = server.Text({"/quantization", "/dtype"});
  if (!type.empty() && type != "auto") row.cells["precision"] = CanonicalPrecision(type);
  row.cells["quantization"] = TextOrNull(server.Text({"/quantization"}));
  static const std::map<std::string_view, std::string_view> always_named = {
      {"tp_size", "1"},
      {"dp_size", "1"},
      {"pp_size", "1"},
      {"kv_cache_dtype", "auto"},
      {"speculative_algorithm", ""}};
  for (const auto& [name, value] : server.json().items()) {
    const std::string text = SettingText(value);
    // The last are sizes that follow from the memory that happened to be free.
    if (text.empty() || SaysNothingOfSetup(name) || name == "version" ||
        HasAnyWord(name, {"host", "addr", "url", "dir", "log", "throughput"}) ||
        name == "max_total_num_tokens" || name == "max_req_input_len")
      continue;
    row.settings[name] = text;
    if (!always_named.contains(name) || always_named.at(name) == text) continue;
    NameSetting(row, name, text);
    if (name.ends_with("_size")) row.flags.emplace_back(kSeveralGpusFlag);
    if (name == "speculative_algorithm") row.flags.emplace_back(kSpeculativeFlag);
  }
}

std::optional<ForeignRow> RowOfSglang(LoadTest test) {
  const double good = test.Figure("/completed");
  if (good == 0) return std::nullopt;
  ForeignRow& row = StartServingRow(test, good);
  // Only `--output-details` tells how many were sent.
  const nlohmann::json errors = test.At({"/errors"});
  const double sent = std::max<double>(good, errors.is_array() ? errors.size() : 0);
  row.cells["failed_requests"] =
      errors.is_array() ? Cell(int64_t{std::llround(sent - good)}) : Cell();
  if (!errors.is_array()) row.flags.emplace_back("failures-unknown");
  TakeUsers(test, StartsAllAtOnce(test, row.line) ? sent : 0);
  if (test.Text({"/request_rate"}) == "trace") NameSetting(row, "arrivals", "trace");
  for (const std::string name : {"tag", "dataset_name"}) {
    if (!test.Text({"/" + name}).empty()) row.settings[name] = test.Text({"/" + name});
  }
  if (row.settings.contains("tag")) NameSetting(row, "tag", row.settings["tag"]);
  if (test.Figure("/accept_length") > 0) row.flags.emplace_back(kSpeculativeFlag);
  // A router in front of separate prefill and decode servers lists each one's.
  const nlohmann::json server = test.At({"/server_info/decode/0", "/server_info"});
  if (server.is_object()) AddSglangServer({row.line, server}, row);
  if (!test.At({"/server_info/decode/0"}).is_null()) row.flags.emplace_back(kSeveralGpusFlag);
  JudgeArrivals(test, good, sent);
  return row;
}

void RequireOneTool(int64_t line, bool fits) {
  if (!fits)
    throw LineError(line,
                    "this object is of another tool than the first; import one tool's file "
                    "at a time");
}

}  // namespace

bool IsSglangRun(const nlohmann::json& run) {
  return run.contains("output_throughput") && run.contains("completed") &&
         !run.contains("model_id") &&
         (run.contains("total_output_tokens_retokenized") || run.contains("server_info") ||
          run.contains("median_e2e_latency_ms"));
}

bool IsVllmRun(const nlohmann::json& run) {
  return run.contains("output_throughput") && run.contains("completed") && !IsSglangRun(run);
}

ForeignFile ReadVllmBench(const JsonObjects& runs) {
  ForeignFile file{.source = kVllmSource};
  for (const auto& [line, run] : runs) {
    RequireOneTool(line, IsVllmRun(run));
    AddRun(RowOfVllm({line, run}), line, file);
  }
  return file;
}

ForeignFile ReadSglangBench(const JsonObjects& runs) {
  ForeignFile file{.source = "sglang-bench"};
  for (const auto& [line, run] : runs) {
    RequireOneTool(line, IsSglangRun(run));
    AddRun(RowOfSglang({line, run}), line, file);
  }
  return file;
}

}  // namespace ridgeline
