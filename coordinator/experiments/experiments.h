#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "coordinator/analysis/result_source.h"

namespace ridgeline {

// One result's part in an experiment.
struct Outcome {
  ResultRow row;
  std::string series;       // The line or the bar that it is drawn as. Safe to print.
  std::optional<double> x;  // Its place along a line.
  double value = 0;
  std::string note;
};

// What one sweep showed on one device by varying one thing. Its text is safe to print.
struct Experiment {
  std::string_view kind;
  std::string subject;      // What stayed the same.
  std::string_view x_unit;  // Empty if the outcomes are bars.
  std::string_view value_unit;
  std::vector<Outcome> outcomes;
  std::vector<std::string> findings;
  ResultRow example;

  std::string Heading() const;
};

// Finds every experiment that `rows` hold, of each subject the newest. It compares rows only within
// a sweep, since a machine drifts between sweeps. The rows must be good ones.
absl::StatusOr<std::vector<Experiment>> FindExperiments(const Rows& rows,
                                                        const ProvenanceSource& provenance);

// The same, over the latest of the sweeps that the rows of `newest` come from.
absl::StatusOr<std::vector<Experiment>> FetchExperiments(const Rows& newest,
                                                         const v1::ResultFilter& filter,
                                                         const ResultSource& source,
                                                         const ProvenanceSource& provenance);

}  // namespace ridgeline
