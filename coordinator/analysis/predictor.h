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
  std::string precision;  // If empty, the model's own.
  std::string kv_type;
  std::string kernels = "tuned";
  std::vector<std::string> from_models;
  std::vector<std::string> devices;  // Names or patterns among the datasheets, or "all".
  std::string prices;                // A file.
  // Hardware that is described instead of measured.
  std::optional<double> gflops_per_sec;
  std::optional<double> gbytes_per_sec;
  std::optional<double> launch_microseconds;
  std::optional<double> weight_bits;
  std::optional<double> memory_gbytes;
};

// A model that a person has named. It has an architecture, a ledger or both.
struct KnownModel {
  std::string name;
  std::optional<Architecture> shape;
  std::optional<Ledger> ledger;    // As it is stored.
  std::string precision = "fp32";  // Unless another is asked for.

  // In a precision of sweeps or one of GGUF's file types. Throws Error for any other.
  CostModel In(const std::string& wanted, const std::string& kv_type) const;
};

// What one device has shown with one engine, precision, kind of kernels and thread count.
struct DeviceRecord {
  v1::Device device;
  Ceilings ceilings;
  std::vector<MeasuredCase> cases;
};

bool CanPredictFrom(const ResultRow& row, std::string_view engine, std::string_view precision,
                    std::string_view kernels);

// `rows` must be such rows, of one device and thread count. Only its newest software counts.
absl::StatusOr<DeviceRecord> RecordOf(Rows rows, const ProvenanceSource& provenance);

// That of a model that a sweep has run.
absl::StatusOr<KnownModel> StoredModel(const std::string& model, const ResultSource& source,
                                       const ProvenanceSource& provenance);

// These throw Error for a word that they do not know, or a case past the model's context.
Table PredictForDescribed(const PredictOptions& options, const KnownModel& model,
                          const std::string& device_name);
// A row for each of `options.devices`: those that it fits, from the fastest, and then the others.
Table PredictForDatasheets(const PredictOptions& options, const KnownModel& model);
// A row for each device and thread count among the results, from the fastest.
absl::StatusOr<Table> PredictForMeasured(const PredictOptions& options, const KnownModel& model,
                                         const v1::ResultFilter& filter, const ResultSource& source,
                                         const ProvenanceSource& provenance);

}  // namespace ridgeline
