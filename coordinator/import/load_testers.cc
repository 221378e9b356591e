// The result files of `vllm bench serve` and of GuideLLM, whose terms differ from each other's.

#include <cmath>

#include "common/system/clock.h"
#include "common/text/line_error.h"
#include "coordinator/import/formats.h"
#include "coordinator/import/identity.h"
#include "measure/sampling.h"

namespace ridgeline {
namespace {

// One run's JSON, by pointers.
class LoadTest {
 public:
  LoadTest(int64_t line, const nlohmann::json& json)
      : json_(json), row_{.line = line, .cells = {{"phase", "serve"}}} {}

  // The first that is there, and not null.
  nlohmann::json At(std::initializer_list<std::string> places) const {
    for (const std::string& place : places) {
      const nlohmann::json::json_pointer pointer(place);
      if (json_.contains(pointer) && !json_[pointer].is_null()) return json_[pointer];
    }
    return {};
  }

  std::string Text(std::initializer_list<std::string> places) const {
    const nlohmann::json value = At(places);
    return value.is_string() ? value.get<std::string>() : "";
  }

  // 0 if it is absent.
  double Figure(const std::string& place) const {
    const nlohmann::json value = At({place});
    if (value.is_null()) return 0;
    if (!value.is_number() || value < 0 || value > 1e12)
      throw LineError(row_.line, place.substr(1),
                      " is no possible figure; import the original file");
    return value;
  }

  double Required(const std::string& place) const {
    if (Figure(place) <= 0)
      throw LineError(row_.line, place.substr(1), " is missing or 0; import the original file");
    return Figure(place);
  }

  void Take(const char* column, const std::string& place, double unit = 1) {
    if (const double figure = Figure(place); figure > 0) row_.cells[column] = figure * unit;
  }

  void SetRequests(double good, double failed, double prompt_tokens, double new_tokens) {
    row_.cells.insert({{"samples", int64_t{std::llround(good)}},
                       {"failed_requests", int64_t{std::llround(failed)}},
                       {"sequence_length", int64_t{std::llround(prompt_tokens)}},
                       {"new_tokens", int64_t{std::llround(new_tokens)}}});
    if (std::abs(prompt_tokens - std::round(prompt_tokens)) +
            std::abs(new_tokens - std::round(new_tokens)) >
        1e-6)
      row_.flags.emplace_back("mean-lengths");
  }

  ForeignRow& row() { return row_; }

 private:
  const nlohmann::json& json_;
  ForeignRow row_;
};

std::optional<ForeignRow> RowOfVllm(LoadTest test) {
  const double good = test.Figure("/completed");
  if (good == 0) return std::nullopt;
  ForeignRow& row = test.row();
  test.SetRequests(good, std::max(test.Figure("/num_prompts") - good, test.Figure("/failed")),
                   test.Required("/total_input_tokens") / good,
                   test.Required("/total_output_tokens") / good);
  row.cells.insert({{"model", TextOrNull(test.Text({"/model_id"}))},
                    {"tokens_per_sec", test.Required("/output_throughput")}});
  test.Take("requests_per_sec", "/request_throughput");
  test.Take("latency_s", "/median_e2el_ms", 1e-3);
  test.Take("latency_mean_s", "/mean_e2el_ms", 1e-3);
  test.Take("ttft_s", "/median_ttft_ms", 1e-3);
  test.Take("tpot_s", "/median_tpot_ms", 1e-3);
  if (test.Figure("/total_output_tokens") - good >= kSamplesForP99)
    test.Take("itl_p99_s", "/p99_itl_ms", 1e-3);
  if (good >= kSamplesForP99) {
    test.Take("latency_p99_s", "/p99_e2el_ms", 1e-3);
    test.Take("ttft_p99_s", "/p99_ttft_ms", 1e-3);
    test.Take("tpot_p99_s", "/p99_tpot_ms", 1e-3);
  }
  // With the rate "inf", all requests start at once.
  const bool has_rate = test.At({"/request_rate"}).is_number();
  const double limit = test.Figure("/max_concurrency");
  const double all = test.Figure("/num_prompts");
  if (has_rate) test.Take("request_rate", "/request_rate");
  row.cells["batch_size"] =
      CountOrNull(std::llround(limit > 0  ? (has_rate || all == 0 ? limit : std::min(limit, all))
                               : has_rate ? 0
                                          : all));
  row.flags.emplace_back("with-ramps");
  if (has_rate && limit > 0) row.flags.emplace_back("queue-untimed");
  if (const double burstiness = test.Figure("/burstiness");
      has_rate && burstiness != 0 && burstiness != 1)
    NameSetting(row, "burstiness", absl::StrCat(burstiness));
  for (const std::string name : {"backend", "label", "ramp_up_strategy"}) {
    if (!test.Text({"/" + name}).empty()) row.settings[name] = test.Text({"/" + name});
  }
  if (absl::Time time; absl::ParseTime("%Y%m%d-%H%M%S", test.Text({"/date"}), &time, nullptr))
    row.cells["measured_at"] = FormatUtc(time);
  return row;
}

std::optional<ForeignRow> RowOfGuideLlm(LoadTest test) {
  const auto of = [](const char* metric, const char* statistic) {
    return absl::StrCat("/metrics/", metric, "/successful/", statistic);
  };
  const std::string totals = test.At({"/metrics/request_totals"}).is_null()
                                 ? "/request_totals/"
                                 : "/metrics/request_totals/";
  const double good = test.Figure(totals + "successful");
  if (good == 0) return std::nullopt;
  ForeignRow& row = test.row();
  // Its incomplete requests are those that it cut itself, at the end of the run.
  test.SetRequests(good, test.Figure(totals + "errored"),
                   test.Required(of("prompt_token_count", "mean")),
                   test.Required(of("output_token_count", "mean")));
  row.cells.insert(
      {{"model", TextOrNull(test.Text({"/config/backend/model", "/worker/backend_model"}))},
       {"tokens_per_sec", test.Required(of("output_tokens_per_second", "mean"))}});
  test.Take("requests_per_sec", of("requests_per_second", "mean"));
  test.Take("latency_s", of("request_latency", "median"));
  test.Take("latency_mean_s", of("request_latency", "mean"));
  test.Take("ttft_s", of("time_to_first_token_ms", "median"), 1e-3);
  // Its ITL is a request's mean gap, and so TPOT. Its own TPOT counts the first token too.
  test.Take("tpot_s", of("inter_token_latency_ms", "median"), 1e-3);
  if (good >= kSamplesForP99) {
    test.Take("latency_p99_s", of("request_latency", "percentiles/p99"));
    test.Take("ttft_p99_s", of("time_to_first_token_ms", "percentiles/p99"), 1e-3);
    test.Take("tpot_p99_s", of("inter_token_latency_ms", "percentiles/p99"), 1e-3);
  }
  const std::string strategy =
      test.At({"/config/strategy"}).is_null() ? "/args/strategy/" : "/config/strategy/";
  const std::string kind = test.Text({strategy + "type_"});
  const double streams =
      kind == "synchronous"
          ? 1
          : test.Figure(strategy + (kind == "concurrent" ? "streams" : "max_concurrency"));
  row.cells["batch_size"] = CountOrNull(std::llround(streams));
  if (kind == "constant" || kind == "poisson") test.Take("request_rate", strategy + "rate");
  if (kind != "synchronous" && kind != "concurrent" && kind != "poisson")
    NameSetting(row, "strategy", kind);
  if (const double start = test.Figure("/start_time"); start > 0)
    row.cells["measured_at"] = FormatUtc(absl::UnixEpoch() + absl::Seconds(start));
  return row;
}

void Add(std::optional<ForeignRow> row, int64_t line, ForeignFile& file) {
  if (row) {
    file.rows.push_back(*std::move(row));
  } else {
    file.notes.push_back(absl::StrCat("a run from line ", line,
                                      " on has no request that succeeded, and was left out"));
  }
}

}  // namespace

ForeignFile ReadVllmBench(const JsonObjects& runs) {
  ForeignFile file{.source = "vllm-bench"};
  for (const auto& [line, run] : runs) Add(RowOfVllm({line, run}), line, file);
  return file;
}

ForeignFile ReadGuideLlm(const JsonObjects& reports) {
  ForeignFile file{.source = "guidellm"};
  for (const auto& [line, report] : reports) {
    if (!report.contains("benchmarks"))
      throw LineError(line, "this object has no benchmarks; import one tool's file at a time");
    for (const nlohmann::json& run : report["benchmarks"])
      Add(RowOfGuideLlm({line, run}), line, file);
  }
  return file;
}

}  // namespace ridgeline
