#include "coordinator/present/charts.h"

#include "common/text/text.h"
#include "common/text/titles.h"

namespace ridgeline {

static std::string TitleOf(const Axis& axis) {
  if (!axis.title.empty()) return axis.title;
  return axis.column == "tokens" ? "Tokens in a pass" : TitleOf(axis.column);
}

Chart Roofline() { return {{col::kIntensity, true}, {col::kGflopsPerSec, true}}; }

nlohmann::json JsonOf(const Cell& cell) {
  if (const auto* text = std::get_if<std::string>(&cell)) return Printable(*text);
  if (const auto* real = std::get_if<double>(&cell)) return *real;
  return cell.index() == 0 ? nlohmann::json() : nlohmann::json(std::get<int64_t>(cell));
}

nlohmann::json JsonOf(const Chart& chart) {
  const auto describe = [](const Axis& axis) {
    return nlohmann::json{{"column", axis.column},
                          {"logarithmic", axis.logarithmic},
                          {"title", TitleOf(axis)},
                          {"scale", axis.scale}};
  };
  return {{"x", describe(chart.x)}, {"y", describe(chart.y)}, {"line_by", chart.line_by}};
}

nlohmann::json ReportCharts() {
  const Chart throughput{{"tokens", true, "Sequence length × batch size"},
                         {col::kTokensPerSec, false, "Tokens a second"},
                         col::kSequenceLength};
  const Chart latency{
      {col::kSequenceLength, true}, {col::kLatencyS, false, "Latency (ms)", 1000}, col::kBatchSize};
  const Chart depth{{"depth", false, "Tokens already in the context"},
                    {col::kTokensPerSec, false, "Tokens a second"},
                    "pass"};
  return {{"depth", JsonOf(depth)},
          {"throughput", JsonOf(throughput)},
          {"latency", JsonOf(latency)},
          {"roofline", JsonOf(Roofline())}};
}

std::array<Cell, 2> IntervalOf(const ResultRow& row, const std::string& column) {
  static const Columns kRates = {col::kTokensPerSec, col::kGflopsPerSec, col::kGbytesPerSec};
  const auto low = row.Number(col::kLatencyLowS);
  const auto high = row.Number(col::kLatencyHighS);
  if (!low || !high) return {};
  if (column == col::kLatencyS) return {*low, *high};
  if (row.phase().needs_server || std::ranges::count(kRates, column) == 0) return {};
  const double work = *row.Number(column) * *row.Number(col::kLatencyS);
  return {work / *high, work / *low};
}

}  // namespace ridgeline
