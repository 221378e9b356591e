#include "coordinator/import/load_test.h"

#include <absl/strings/str_cat.h>

#include <cmath>

#include "common/text/line_error.h"
#include "coordinator/analysis/row_flags.h"

namespace ridgeline {

nlohmann::json LoadTest::At(std::initializer_list<std::string> places) const {
  for (const std::string& place : places) {
    const nlohmann::json::json_pointer pointer(place);
    if (json_.contains(pointer) && !json_[pointer].is_null()) return json_[pointer];
  }
  return {};
}

std::string LoadTest::Text(std::initializer_list<std::string> places) const {
  const nlohmann::json value = At(places);
  return value.is_string() ? value.get<std::string>() : "";
}

double LoadTest::Figure(const std::string& place) const {
  const nlohmann::json value = At({place});
  if (value.is_null()) return 0;
  if (!value.is_number() || value < 0 || value > 1e12)
    throw LineError(row_.line, place.substr(1), " is no possible figure; import the original file");
  return value;
}

double LoadTest::Required(const std::string& place) const {
  if (Figure(place) <= 0)
    throw LineError(row_.line, place.substr(1), " is missing or 0; import the original file");
  return Figure(place);
}

void LoadTest::Take(const char* column, const std::string& place, double unit) {
  if (const double figure = Figure(place); figure > 0) row_.cells[column] = figure * unit;
}

void LoadTest::SetRequests(double good, double failed, double prompt_tokens, double new_tokens) {
  row_.cells.insert({{"samples", int64_t{std::llround(good)}},
                     {"failed_requests", int64_t{std::llround(failed)}},
                     {"sequence_length", int64_t{std::llround(prompt_tokens)}},
                     {"new_tokens", int64_t{std::llround(new_tokens)}}});
  if (std::abs(prompt_tokens - std::round(prompt_tokens)) +
          std::abs(new_tokens - std::round(new_tokens)) >
      1e-6)
    row_.flags.emplace_back(kMeanLengthsFlag);
}

bool Arrivals::Overload() const {
  const double due = rate * (seconds - request_s);
  return due > 0 && due - ended > std::max(0.1 * due, 2 * std::sqrt(due));
}

double LongRequestSeconds(double ttft_s, double long_ttft_s, double long_latency_s) {
  return ttft_s + std::max(long_latency_s - std::max(long_ttft_s, ttft_s), 0.0);
}

void AddRun(std::optional<ForeignRow> row, int64_t line, ForeignFile& file) {
  if (row) {
    file.rows.push_back(*std::move(row));
  } else {
    file.notes.push_back(absl::StrCat("a run from line ", line,
                                      " on has no request that succeeded, and was left out"));
  }
}

}  // namespace ridgeline
