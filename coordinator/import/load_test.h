#pragma once

#include <nlohmann/json.hpp>
#include <optional>

#include "coordinator/import/foreign_file.h"

// What the readers of serving benchmarks share. All of it throws LineError.
namespace ridgeline {

// One run's JSON, by pointers, and the row that is made of it.
class LoadTest {
 public:
  // `json` must outlive it.
  LoadTest(int64_t line, const nlohmann::json& json)
      : json_(json), row_{.line = line, .cells = {{"phase", "serve"}}} {}

  // The first that is there, and not null.
  nlohmann::json At(std::initializer_list<std::string> places) const;
  std::string Text(std::initializer_list<std::string> places) const;
  // 0 if it is absent.
  double Figure(const std::string& place) const;
  double Required(const std::string& place) const;

  void Take(const char* column, const std::string& place, double unit = 1);
  // The lengths are means.
  void SetRequests(double good, double failed, double prompt_tokens, double new_tokens);

  const nlohmann::json& json() const { return json_; }
  ForeignRow& row() { return row_; }

 private:
  const nlohmann::json& json_;
  ForeignRow row_;
};

// A run whose requests arrived at a set rate.
struct Arrivals {
  double rate = 0;
  double seconds = 0;  // For which they could arrive, or the last ones were waited for.
  double ended = 0;    // Requests, good or failed.
  // How long a long request takes when the queue is no longer than usual.
  double request_s = 0;

  // Whether far fewer ended than arrived in time to end. Those that were rightly still running do
  // not count, and neither does the scatter of random arrivals.
  bool Overload() const;
};

// For Arrivals::request_s, from the median TTFT and from the 99th percentiles or what stands in.
double LongRequestSeconds(double ttft_s, double long_ttft_s, double long_latency_s);

// Adds the row, or else a note that no request of that run succeeded.
void AddRun(std::optional<ForeignRow> row, int64_t line, ForeignFile& file);

}  // namespace ridgeline
