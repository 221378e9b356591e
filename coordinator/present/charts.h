#pragma once

#include <nlohmann/json.hpp>

#include "coordinator/analysis/result_row.h"

// What a chart shows, as both draw.py and the report's page read it.
namespace ridgeline {

struct Axis {
  std::string column;  // Of the results, or `tokens` for those in a pass.
  bool logarithmic = false;
  std::string title;  // If not the column's own.
  double scale = 1;
};

struct Chart {
  Axis x;
  Axis y;
  std::string line_by;  // Within a series, each value of this column has a line.
};

// Of cases under their ceilings.
Chart Roofline();

// Text is made safe to print.
nlohmann::json JsonOf(const Cell& cell);
nlohmann::json JsonOf(const Chart& chart);

// Those of the report, by their ids there.
nlohmann::json ReportCharts();

// The ends of a figure's 95% interval, where it follows from the latency's.
std::array<Cell, 2> IntervalOf(const ResultRow& row, const std::string& column);

}  // namespace ridgeline
