#include "coordinator/analysis/predictor.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_cat.h>

#include <cmath>

#include "common/rpc/conversions.h"
#include "common/system/status.h"
#include "common/text/spelling.h"
#include "common/text/text.h"
#include "coordinator/analysis/row_text.h"
#include "coordinator/analysis/same_case.h"
#include "measure/memory_needed.h"
#include "model/error.h"
#include "model/families/family.h"

namespace ridgeline {
namespace {

Columns PredictionColumns() {
  return Union({"device",
                col::kDeviceId,
                col::kDeviceName,
                col::kModel,
                col::kPhase,
                col::kPrecision,
                col::kKernels,
                col::kThreads,
                col::kSequenceLength,
                col::kBatchSize,
                col::kNewTokens,
                "basis",
                col::kLatencyS,
                col::kLatencyLowS,
                col::kLatencyHighS,
                col::kTokensPerSec,
                "floor_s",
                col::kRoof,
                "memory_needed_bytes",
                "fits_in_memory",
                "evidence_cases",
                "note"},
               Union(WorkColumns(), {col::kEngine, "extrapolated"}));
}

ModelCase TargetOf(const PredictOptions& options, const Architecture& shape) {
  ModelCase target{shape, ParsePrecision(CanonicalPrecision(options.precision)), options.counts};
  target.work.phase = ParsePhase(absl::AsciiStrToLower(options.phase));
  if (TraitsOf(target.work.phase).needs_server)
    throw Error(
        Fault::kInvalid,
        "a server's queue is not predicted; give --phase decode, with the users as --batch-size");
  for (const std::string_view name : kOperatorNames) {
    if (options.weight_bits) target.formats.stored[ParseOperator(name)] = *options.weight_bits / 8;
  }
  for (const Key* key : CountKeys()) {
    if (!key->applies(target.work.phase)) target.work.*key->count = 0;
  }
  if (const auto overflow = ContextOverflow(target.work, shape))
    throw Error(Fault::kInvalid, *overflow);
  return target;
}

MeasuredCase MeasuredCaseOf(const ResultRow& row, const Architecture& shape) {
  const double latency_s = *row.Number(col::kLatencyS);
  return {{shape, FormatsOf(row), WorkOf(row)},
          latency_s,
          (row.Number(col::kLatencyHighS).value_or(0) - row.Number(col::kLatencyLowS).value_or(0)) /
              2 / latency_s};
}

// A declared engine's kind is not at hand, and the smaller need refuses nothing that would fit.
Holder HolderOf(std::string_view backend, std::string_view engine) {
  return engine == kOwnEngine ? OwnHolderOn(backend) : Holder::kServer;
}

class Predictor {
 public:
  Predictor(const PredictOptions& options, const Architecture& shape)
      : options_(options),
        target_(TargetOf(options, shape)),
        kernels_(ParseKernels(absl::AsciiStrToLower(options.kernels))) {}

  void AddEstimate(const std::string& name) {
    const std::optional<double>& launch = options_.launch_microseconds;
    const bool extrapolated = IsExtrapolated(target_);
    Cells cells = {{"device", name.empty() ? "the described hardware" : name},
                   {col::kDeviceName, TextOrNull(name)},
                   {"basis", "estimate"},
                   {"extrapolated", extrapolated ? "yes" : "no"}};
    AddRow(std::move(cells),
           EstimateFromDatasheet(target_, *options_.gflops_per_sec * 1e9,
                                 *options_.gbytes_per_sec * 1e9,
                                 launch ? std::optional(*launch / 1e6) : std::nullopt),
           options_.memory_gbytes.value_or(0) * 1e9);
    table_.notes.push_back(absl::StrCat(
        "This is an estimate, from what llama.cpp reached with llama-2-7b in q4_0 on 11 graphics "
        "cards.",
        extrapolated
            ? " For this case it is extrapolated, and may be off by more than its interval."
            : ""));
  }

  // `rows` are one device's, at one thread count.
  absl::Status AddDevice(Rows rows, const ProvenanceSource& provenance) {
    Cells cells = {{"device", DeviceText(rows.front())}};
    for (const std::string& column : Columns{col::kDeviceId, col::kDeviceName, col::kThreads})
      cells[column] = rows.front().At(column);
    // Ridgeline's own, unless the filters leave only others.
    const bool has_own = std::ranges::any_of(
        rows, [](const ResultRow& row) { return row.Text(col::kEngine) == kOwnEngine; });
    const std::string engine = has_own ? kOwnEngine : rows.front().Text(col::kEngine);
    cells[col::kEngine] = TextOrNull(engine);
    std::erase_if(rows, [&](const ResultRow& row) {
      return !CanPredictFrom(row, engine, Name(target_.formats.precision), Name(kernels_));
    });
    if (rows.empty()) {
      const std::string note =
          absl::StrCat("it has no ceilings and results in ", Name(target_.formats.precision),
                       " with ", Name(kernels_), " kernels; run a sweep on it");
      table_.notes.push_back(absl::StrCat(ExactText(cells["device"]), ": ", note, "."));
      cells["note"] = note;
      AddRow(std::move(cells), std::nullopt, 0);
      return absl::OkStatus();
    }
    ASSIGN_OR_RETURN(const DeviceRecord record, RecordOf(std::move(rows), provenance));
    cells.insert({{"basis", "measured"}, {"evidence_cases", std::ssize(record.cases)}});
    AddRow(std::move(cells), PredictFromCases(target_, record.ceilings, record.cases),
           record.device.memory_bytes(), HolderOf(record.device.backend(), engine));

    return absl::OkStatus();
  }

  Table& table() { return table_; }

 private:
  using Cells = std::map<std::string, Cell>;

  // `memory_bytes` is 0 if it is unknown.
  void AddRow(Cells cells, const std::optional<Prediction>& prediction, double memory_bytes,
              Holder holder = Holder::kLibtorchOnCpu) {
    const Work& c = target_.work;
    const NamedModel* named = FindNamedModel(options_.model);
    const double needed =
        std::round(MemoryNeeded(target_.shape, target_.formats, kernels_, c, {holder}));
    cells.insert({{col::kModel, named != nullptr ? std::string(named->name) : options_.model},
                  {col::kPhase, std::string(Name(c.phase))},
                  {col::kPrecision, std::string(Name(target_.formats.precision))},
                  {col::kKernels, std::string(Name(kernels_))},
                  {"memory_needed_bytes", needed}});
    for (const Key* key : CountKeys()) cells[std::string(key->column)] = CountOrNull(c.*key->count);
    if (memory_bytes > 0) cells["fits_in_memory"] = needed <= memory_bytes ? "yes" : "no";
    if (prediction) {
      cells.insert({{col::kLatencyS, prediction->latency_s},
                    {col::kLatencyLowS, prediction->interval.low},
                    {col::kLatencyHighS, prediction->interval.high},
                    {col::kTokensPerSec, TokensPerLatency(c) / prediction->latency_s},
                    {"floor_s", prediction->floor_s},
                    {col::kRoof, std::string(prediction->roof)}});
    }
    if (table_.rows.empty())
      table_.notes.insert(table_.notes.begin(), "Predicted, and not stored. The case needs about " +
                                                    HumanBytes(needed) + " of memory.");
    std::vector<Cell>& row = table_.rows.emplace_back();
    for (const std::string& column : table_.columns) row.push_back(cells[column]);
  }

  const PredictOptions& options_;
  ModelCase target_;
  Kernels kernels_;
  Table table_{.columns = PredictionColumns(),
               .detail = {col::kDeviceId, col::kDeviceName, "basis", "floor_s",
                          "memory_needed_bytes", "evidence_cases", "note"}};
};

}  // namespace

bool CanPredictFrom(const ResultRow& row, std::string_view engine, std::string_view precision,
                    std::string_view kernels) {
  return row.Number(col::kRoofFraction) && !row.phase().needs_server &&
         row.Text(col::kDraft).empty() && row.Text(col::kSparsity).empty() &&
         row.Text(col::kEngine) == engine && row.Text(col::kPrecision) == precision &&
         row.Text(col::kKernels) == kernels;
}

absl::StatusOr<DeviceRecord> RecordOf(Rows rows, const ProvenanceSource& provenance) {
  const ResultRow newest =
      std::ranges::max(rows, {}, [](const ResultRow& row) { return row.Text(col::kMeasuredAt); });
  ASSIGN_OR_RETURN(const v1::GetResultResponse found, provenance(newest));
  // Another driver, engine or release makes another device of it.
  static const Columns kSoftware = {col::kDriver, col::kEngineVersion, col::kRidgelineVersion};
  std::erase_if(rows, [&](const ResultRow& row) {
    return row.Select(kSoftware) != newest.Select(kSoftware);
  });
  DeviceRecord record{found.device(), CeilingsOf(newest, FromProto(found.ceilings()))};
  for (const Rows& model : GroupRows(rows, {col::kModel, col::kModelDigest})) {
    ASSIGN_OR_RETURN(const v1::GetResultResponse result, provenance(model.front()));
    for (const ResultRow& row : model)
      record.cases.push_back(MeasuredCaseOf(row, FromProto(result.shape())));
  }
  return record;
}

absl::StatusOr<Architecture> StoredArchitecture(const std::string& model,
                                                const ResultSource& source,
                                                const ProvenanceSource& provenance) {
  v1::ResultFilter filter;
  RequireOneOf(filter, col::kModel, {ValidUtf8(model)});
  ASSIGN_OR_RETURN(const Rows any, AllRows(source, NewestFirst(GoodResultsOf(filter), 1)));
  RequireOneOf(filter, col::kSource, {"ridgeline"});
  ASSIGN_OR_RETURN(const Rows own, AllRows(source, NewestFirst(GoodResultsOf(filter), 1)));
  if (!own.empty()) {
    ASSIGN_OR_RETURN(const v1::GetResultResponse result, provenance(own.front()));
    if (result.has_shape()) return FromProto(result.shape());
  }
  if (!any.empty()) {
    return absl::InvalidArgumentError(absl::StrCat(
        "--model '", model, "' has only results from ", any.front().Text(col::kSource),
        ", which do not record its layers and widths; run one case of it in a sweep first"));
  }
  std::vector<std::string_view> names;
  for (const NamedModel& named : NamedModels()) names.push_back(named.name);
  return absl::InvalidArgumentError(
      "--model '" + model + "' has no known shape; " + SuggestSpelling(model, names) +
      ". For another model, give the path of its config.json or GGUF file, or a shape such as "
      "'{layers: 24, width: 2048, heads: 16}', or run one case of it in a sweep first");
}

Table PredictForDescribed(const PredictOptions& options, const Architecture& shape,
                          const std::string& device_name) {
  Predictor predictor(options, shape);
  predictor.AddEstimate(device_name);
  return predictor.table();
}

absl::StatusOr<Table> PredictForMeasured(const PredictOptions& options, const Architecture& shape,
                                         const v1::ResultFilter& filter, const ResultSource& source,
                                         const ProvenanceSource& provenance) {
  Predictor predictor(options, shape);
  v1::QueryResultsRequest request = GoodResultsOf(filter);
  const std::vector<std::string_view> families = FamilyNames();
  RequireOneOf(*request.mutable_filter(), col::kWorkload,
               Columns(families.begin(), families.end()));
  request.set_latest(true);
  ASSIGN_OR_RETURN(const Rows rows, AllRows(source, request));
  const auto device_of = [](const ResultRow& row) {
    return std::pair(DeviceOf(row), row.At(col::kThreads));
  };
  for (const Rows& device : GroupBy(rows, device_of))
    RETURN_IF_ERROR(predictor.AddDevice(device, provenance));
  v1::SortKey fastest;
  fastest.set_column(col::kLatencyS.name);
  RETURN_IF_ERROR(SortTable(predictor.table(), {fastest}));
  return predictor.table();
}

}  // namespace ridgeline
