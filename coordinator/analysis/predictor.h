#pragma once

#include <optional>
#include <string>
#include <vector>

#include "coordinator/analysis/prediction.h"
#include "coordinator/analysis/result_source.h"
#include "coordinator/analysis/table.h"

// The table that `coordinator predict` prints.
namespace ridgeline {

struct PredictOptions {
  std::string model;
  Work counts{.batch_size = 1};  // Those that do not apply to the phase are left out.
  std::string phase = "forward";
  std::string precision = "fp32";
  std::string kernels = "tuned";
  std::vector<std::string> from_models;
  // Hardware that is described instead of measured.
  std::optional<double> gflops_per_sec;
  std::optional<double> gbytes_per_sec;
  std::optional<double> launch_microseconds;
  std::optional<double> weight_bits;
  std::optional<double> memory_gbytes;
};

// That of a model that a sweep has run.
absl::StatusOr<Architecture> StoredArchitecture(const std::string& model,
                                                const ResultSource& source,
                                                const ProvenanceSource& provenance);

// These throw Error for a word that they do not know, or a case past the model's context.
Table PredictForDescribed(const PredictOptions& options, const Architecture& shape,
                          const std::string& device_name);
// A row for each device and thread count among the results, from the fastest.
absl::StatusOr<Table> PredictForMeasured(const PredictOptions& options, const Architecture& shape,
                                         const v1::ResultFilter& filter, const ResultSource& source,
                                         const ProvenanceSource& provenance);

}  // namespace ridgeline
