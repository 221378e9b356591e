// GuideLLM's benchmarks.json.

#include <absl/strings/str_cat.h>

#include <cmath>

#include "common/system/clock.h"
#include "common/text/line_error.h"
#include "coordinator/analysis/row_flags.h"
#include "coordinator/import/formats.h"
#include "coordinator/import/identity.h"
#include "coordinator/import/load_test.h"
#include "measure/sampling.h"

namespace ridgeline {
namespace {

constexpr const char* kGuideLlmSource = "guidellm";

std::string OfSuccessful(const char* metric, const char* statistic) {
  return absl::StrCat("/metrics/", metric, "/successful/", statistic);
}

void TakeGuideLlmTimes(LoadTest& test, double good) {
  test.Take("latency_s", OfSuccessful("request_latency", "median"));
  test.Take("latency_mean_s", OfSuccessful("request_latency", "mean"));
  test.Take("ttft_s", OfSuccessful("time_to_first_token_ms", "median"), 1e-3);
  // Its ITL is a request's mean gap, and so TPOT. Its own TPOT counts the first token too.
  test.Take("tpot_s", OfSuccessful("inter_token_latency_ms", "median"), 1e-3);
  if (good < kSamplesForP99) return;
  test.Take("latency_p99_s", OfSuccessful("request_latency", "percentiles/p99"));
  test.Take("ttft_p99_s", OfSuccessful("time_to_first_token_ms", "percentiles/p99"), 1e-3);
  test.Take("tpot_p99_s", OfSuccessful("inter_token_latency_ms", "percentiles/p99"), 1e-3);
}

// Gives the rate of arrivals, or 0 if users set the pace.
double TakeStrategy(LoadTest& test, const std::string& strategy) {
  const std::string kind = test.Text({strategy + "type_"});
  const double streams =
      kind == "synchronous"
          ? 1
          : test.Figure(strategy + (kind == "concurrent" ? "streams" : "max_concurrency"));
  test.row().cells["batch_size"] = CountOrNull(std::llround(streams));
  if (kind != "synchronous" && kind != "concurrent" && kind != "poisson")
    NameSetting(test.row(), "strategy", kind);
  test.Take("request_rate", strategy + "rate");
  return kind == "constant" || kind == "poisson" ? test.Required(strategy + "rate")
                                                 : test.Figure(strategy + "rate");
}

Arrivals ArrivalsOf(const LoadTest& test, const std::string& strategy, double rate, double ended) {
  const auto of = [&](const char* metric, const char* statistic) {
    return test.Figure(OfSuccessful(metric, statistic));
  };
  const double duration = test.Figure("/duration") > 0
                              ? test.Figure("/duration")
                              : test.Figure("/end_time") - test.Figure("/start_time");
  // A ramp sends half as many.
  return {rate, duration - test.Figure(strategy + "rampup_duration") / 2, ended,
          LongRequestSeconds(
              of("time_to_first_token_ms", "median") / 1000,
              of("time_to_first_token_ms", "percentiles/p99") / 1000,
              std::max(of("request_latency", "percentiles/p99"), of("request_latency", "mean")))};
}

std::optional<ForeignRow> RowOfGuideLlm(LoadTest test) {
  const bool is_old = test.At({"/metrics/request_totals"}).is_null();
  const std::string totals = is_old ? "/request_totals/" : "/metrics/request_totals/";
  const double good = test.Figure(totals + "successful");
  if (good == 0) return std::nullopt;
  ForeignRow& row = test.row();
  // Its incomplete requests are those that it cut itself, at the end of the run.
  const double failed = test.Figure(totals + "errored");
  test.SetRequests(good, failed, test.Required(OfSuccessful("prompt_token_count", "mean")),
                   test.Required(OfSuccessful("output_token_count", "mean")));
  row.cells.insert(
      {{"model", TextOrNull(test.Text({"/config/backend/model", "/worker/backend_model"}))},
       {"tokens_per_sec", test.Required(OfSuccessful("output_tokens_per_second", "mean"))}});
  test.Take("requests_per_sec", OfSuccessful("requests_per_second", "mean"));
  TakeGuideLlmTimes(test, good);
  const std::string strategy =
      test.At({"/config/strategy"}).is_null() ? "/args/strategy/" : "/config/strategy/";
  const double rate = TakeStrategy(test, strategy);
  if (const double start = test.Figure("/start_time"); start > 0)
    row.cells["measured_at"] = FormatUtc(absl::UnixEpoch() + absl::Seconds(start));
  KeepStoredReading(row, kGuideLlmSource);

  // As it prints, with the tokens of the requests that it cut.
  test.Take("tokens_per_sec", "/metrics/output_tokens_per_second/total/mean");
  // A run of few requests never had all the users that it allowed.
  const double cut = test.Figure(totals + "incomplete");
  const Cell sent = int64_t{std::llround(good + failed + cut)};
  if (rate == 0) row.cells["batch_size"] = std::min(row.cells["batch_size"], sent);
  const std::string target = test.Text({"/config/backend/target", "/worker/backend_target"});
  if (!target.empty() && target.find_first_of("@?") == std::string::npos)
    row.settings["target"] = target;
  if (rate > 0 && ArrivalsOf(test, strategy, rate, good + failed).Overload()) {
    row.flags.emplace_back(kOverloadedFlag);
  } else if (cut > good) {
    row.flags.emplace_back(kTooShortFlag);
  }
  return row;
}

}  // namespace

bool IsGuideLlmReport(const nlohmann::json& report) {
  return report.contains("benchmarks") && report["benchmarks"].is_array() &&
         std::ranges::all_of(report["benchmarks"],
                             [](const nlohmann::json& run) { return run.contains("metrics"); });
}

ForeignFile ReadGuideLlm(const JsonObjects& reports) {
  ForeignFile file{.source = kGuideLlmSource};
  for (const auto& [line, report] : reports) {
    if (!IsGuideLlmReport(report))
      throw LineError(line, "this object has no benchmarks; import one tool's file at a time");
    for (const nlohmann::json& run : report["benchmarks"])
      AddRun(RowOfGuideLlm({line, run}), line, file);
  }
  return file;
}

}  // namespace ridgeline
