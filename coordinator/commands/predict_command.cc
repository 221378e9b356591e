#include <filesystem>
#include <iostream>
#include "common/rpc/conversions.h"
#include "common/system/paths.h"
#include "common/system/status.h"
#include "common/text/text.h"
#include "coordinator/analysis/predictor.h"
#include "coordinator/commands/filters.h"
#include "coordinator/present/result_table.h"
#include "coordinator/sweep/models.h"
#include "model/checkpoint.h"
#include "model/families/family.h"

namespace ridgeline {
namespace {

absl::StatusOr<Architecture> ArchitectureNamed(const std::string& model, const Endpoint& endpoint) {
  if (const NamedModel* named = FindNamedModel(model)) return named->shape;
  if (model.starts_with('{')) {
    try {
      const YamlNode shape = ParseYaml(model);
      return FromProto(ReadModels(Value(shape, "--model"), {kRandom}).front().shape());
    } catch (const LineError& error) {
      return absl::InvalidArgumentError(absl::StrCat("--model:", error.what()));
    }
  }
  if (std::error_code ignored; std::filesystem::exists(ExpandHome(model), ignored)) {
    const Config config = ReadConfig(ExpandHome(model));
    if (config.unimplemented)
      std::cerr << Wrapped(Printable("Only its sizes count: " + *config.unimplemented));
    return config.architecture;
  }
  ASSIGN_OR_RETURN(const auto connection, Connection::Open(endpoint, Connection::Use::kSnapshot));
  return StoredArchitecture(model, connection->Results(), connection->Provenance());
}

absl::Status PredictOrThrow(const Endpoint& endpoint, FilterFlags devices,
                            const PredictOptions& options, Format format) {
  ASSIGN_OR_RETURN(const Architecture shape, ArchitectureNamed(options.model, endpoint));
  if (options.gflops_per_sec) {
    const std::vector<std::string>& names = devices.columns[col::kDeviceName];
    return PrintTable(
        PredictForDescribed(options, shape, names.empty() ? "" : ValidUtf8(names.front())), {},
        format);
  }
  devices.columns[col::kModel] = options.from_models;
  ASSIGN_OR_RETURN(const v1::ResultFilter filter, BuildFilter(devices));
  ASSIGN_OR_RETURN(const auto connection, Connection::Open(endpoint, Connection::Use::kSnapshot));
  ASSIGN_OR_RETURN(
      const Table table,
      PredictForMeasured(options, shape, filter, connection->Results(), connection->Provenance()));
  RETURN_IF_ERROR(PrintTable(table, {}, format));
  if (!table.rows.empty() && table.RowAt(0).Number(col::kLatencyS)) return absl::OkStatus();
  return absl::FailedPreconditionError(
      "no device has results to predict from; run a sweep, or describe hardware with --gflops and "
      "--bandwidth");
}

}  // namespace

absl::Status Predict(const Endpoint& endpoint, const FilterFlags& devices,
                     const PredictOptions& options, Format format) {
  return Capture([&] { return PredictOrThrow(endpoint, devices, options, format); });
}

}  // namespace ridgeline
