// AIPerf's profile_export_aiperf.csv, which has a line for each metric. It names neither the model
// nor the load.

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>

#include <cmath>

#include "common/text/line_error.h"
#include "coordinator/import/formats.h"
#include "measure/keys.h"
#include "measure/statistics.h"

namespace ridgeline {
namespace {

class AiperfRun {
 public:
  explicit AiperfRun(int64_t line)
      : row_{.line = line, .cells = {{"phase", "serve"}}, .flags = {"with-ramps"}} {}

  // False if it has that metric already, which then starts another run.
  bool Add(const Fields& metric) {
    return metrics_.emplace(absl::AsciiStrToLower(metric.Text("metric")), &metric).second;
  }

  ForeignRow Row() {
    const double requests = Figure("request count", "value");
    const double prompt = Figure("input sequence length (tokens)", "avg");
    const double answer = Figure("output sequence length (tokens)", "avg");
    const double rate = Figure("output token throughput (tokens/sec)", "value");
    if (requests * prompt * answer * rate == 0)
      throw LineError(row_.line,
                      "it lacks the count of requests, their lengths or the throughput of output "
                      "tokens; import the whole of profile_export_aiperf.csv");
    row_.cells.insert({{"samples", Whole(requests)},
                       {"failed_requests", Whole(Figure("error request count", "value"))},
                       {"sequence_length", Whole(prompt)},
                       {"new_tokens", Whole(answer)},
                       {"tokens_per_sec", rate}});
    if (prompt != std::round(prompt) || answer != std::round(answer))
      row_.flags.emplace_back(kMeanLengthsFlag);
    if (const double served = Figure("request throughput (requests/sec)", "value"); served > 0)
      row_.cells["requests_per_sec"] = served;
    TakeTime("latency_mean_s", "request latency (ms)", "avg");
    // Its latency between tokens is each request's mean.
    for (const auto& [stem, metric] :
         {std::pair<std::string, const char*>("latency", "request latency (ms)"),
          {"ttft", "time to first token (ms)"},
          {"tpot", "inter token latency (ms)"}}) {
      TakeTime(stem + "_s", metric, "p50");
      if (requests >= kSamplesForP99) TakeTime(stem + "_p99_s", metric, "p99");
    }
    return row_;
  }

 private:
  static Cell Whole(double figure) { return int64_t{std::llround(std::min(figure, 1e15))}; }

  // 0 if it is absent.
  double Figure(const char* metric, const char* statistic) const {
    const auto found = metrics_.find(metric);
    if (found == metrics_.end()) return 0;
    // A spreadsheet may have put both of its tables under the first one's headings.
    const Fields& fields = *found->second;
    const char* const heading =
        statistic == std::string_view("value") && !fields.Has(statistic) ? "avg" : statistic;
    return fields.Has(heading) ? fields.Amount(heading) : 0;
  }

  void TakeTime(const std::string& column, const char* metric, const char* statistic) {
    if (const double milliseconds = Figure(metric, statistic); milliseconds > 0)
      row_.cells[column] = milliseconds / 1e3;
  }

  ForeignRow row_;
  std::map<std::string, const Fields*> metrics_;
};

}  // namespace

std::optional<ForeignFile> ReadAiperfTable(std::string_view text) {
  const auto table = FindTable(text, [](const Headings& headings) {
    const auto has = [&](const char* name) { return std::ranges::count(headings, name) > 0; };
    return has("metric") && !has("endpoint") && (has("value") || (has("avg") && has("p50")));
  });
  if (!table || !absl::StrContainsIgnoreCase(text, "sequence length")) return std::nullopt;
  std::vector<AiperfRun> runs;
  for (const Fields& metric : table->rows) {
    if (metric.Has("endpoint") || !metric.Has("metric")) continue;  // A GPU's telemetry.
    if (runs.empty() || !runs.back().Add(metric)) runs.emplace_back(metric.line).Add(metric);
  }
  ForeignFile file{.source = "aiperf", .passed_over = table->passed_over, .tables = table->headers};
  for (AiperfRun& run : runs) file.rows.push_back(run.Row());
  return file;
}

}  // namespace ridgeline
