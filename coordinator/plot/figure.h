#pragma once

#include <absl/status/statusor.h>

#include <string>
#include <vector>

#include "coordinator/analysis/result_source.h"

// What `coordinator plot` draws. draw.py does the drawing.
namespace ridgeline {

// Beside the results' columns, `tokens` are those in a pass, and `device` tells any two apart.
struct PlotOptions {
  std::string x;
  std::string y;
  Columns series;
  std::vector<std::string> logarithmic;  // Of "x" and "y".
  bool roofline = false;
};

struct Figure {
  std::string json;                // For draw.py.
  std::vector<std::string> notes;  // What was left out or set apart.
};

// Of the good results that pass the filter. Unlike cases never share a series: a column in which
// they differ is added to `options.series`.
absl::StatusOr<Figure> FigureOf(PlotOptions options, const v1::ResultFilter& filter,
                                const ResultSource& source);

}  // namespace ridgeline
