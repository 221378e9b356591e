#include <absl/strings/str_join.h>

#include "common/system/status.h"
#include "common/text/text.h"
#include "coordinator/commands/connection.h"
#include "coordinator/commands/filters.h"
#include "coordinator/commands/model_lookup.h"
#include "coordinator/import/price_table.h"
#include "coordinator/present/result_table.h"

namespace ridgeline {
namespace {

absl::Status PrintPriced(Table table, const PredictOptions& options, Format format) {
  if (!options.prices.empty()) {
    ASSIGN_OR_RETURN(const Prices prices, ReadPrices(options.prices));
    AddCosts(prices, table);
  }
  return PrintTable(table, {}, format);
}

// For a person, those that have no prediction are only named.
Table OnlyWhatFits(Table table) {
  std::map<std::string, std::vector<std::string>> others;
  const ColumnIndex index(table.columns);
  std::erase_if(table.rows, [&](const std::vector<Cell>& cells) {
    const ResultRow row(index, cells);
    if (!row.Number(col::kLatencyS)) others[row.Text("note")].push_back(row.Text("device"));
    return !row.Number(col::kLatencyS);
  });
  for (const auto& [why, names] : others)
    table.notes.push_back(
        absl::StrCat("Left out, since ", why, ": ", absl::StrJoin(names, ", "), "."));
  table.detail.insert(table.detail.end(),
                      {"fits_in_memory", "extrapolated", "price_note", col::kKernels, col::kRoof});
  return table;
}

absl::Status PredictOrThrow(const Endpoint& endpoint, FilterFlags devices,
                            const PredictOptions& options, Format format) {
  if (!options.gflops_per_sec && options.devices.empty() && options.memory_gbytes)
    return absl::InvalidArgumentError("--memory-gb requires --gflops or --device");
  ASSIGN_OR_RETURN(const KnownModel model, LookUpModel(options.model, endpoint));
  if (!options.devices.empty()) {
    const Table table = PredictForDatasheets(options, model);
    return PrintPriced(format == Format::kTable ? OnlyWhatFits(table) : table, options, format);
  }
  if (options.gflops_per_sec) {
    const std::vector<std::string>& names = devices.columns[col::kDeviceName];
    return PrintPriced(
        PredictForDescribed(options, model, names.empty() ? "" : ValidUtf8(names.front())), options,
        format);
  }
  devices.columns[col::kModel] = options.from_models;
  ASSIGN_OR_RETURN(const v1::ResultFilter filter, BuildFilter(devices));
  ASSIGN_OR_RETURN(const auto connection, Connection::Open(endpoint, Connection::Use::kSnapshot));
  ASSIGN_OR_RETURN(
      const Table table,
      PredictForMeasured(options, model, filter, connection->Results(), connection->Provenance()));
  RETURN_IF_ERROR(PrintPriced(table, options, format));
  if (!table.rows.empty() && table.RowAt(0).Number(col::kLatencyS)) return absl::OkStatus();
  return absl::FailedPreconditionError(
      "no device has results to predict from; run a sweep, or name datasheets with --device, as in "
      "--device all");
}

}  // namespace

absl::Status Predict(const Endpoint& endpoint, const FilterFlags& devices,
                     const PredictOptions& options, Format format) {
  return Capture([&] { return PredictOrThrow(endpoint, devices, options, format); });
}

}  // namespace ridgeline
