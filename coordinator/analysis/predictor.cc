#include "coordinator/analysis/predictor.h"

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <fnmatch.h>

#include <cmath>
#include <ranges>

#include "common/rpc/conversions.h"
#include "common/system/status.h"
#include "common/text/spelling.h"
#include "common/text/text.h"
#include "coordinator/analysis/estimator.h"
#include "coordinator/analysis/row_text.h"
#include "coordinator/analysis/same_case.h"
#include "measure/memory_needed.h"
#include "model/error.h"
#include "model/families/family.h"
#include "model/headers/estimates.h"
#include "model/headers/published_shapes.h"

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
               Union(WorkColumns(), {col::kEngine, "extrapolated", "max_context", col::kKvType,
                                     col::kCostBasis, col::kCeilingBasis}));
}

ModelCase TargetOf(const PredictOptions& options, const KnownModel& model,
                   const std::string& precision) {
  ModelCase target{model.In(precision, CanonicalPrecision(options.kv_type)), options.counts};
  target.work.phase = ParsePhase(absl::AsciiStrToLower(options.phase));
  if (TraitsOf(target.work.phase).needs_server)
    throw Error(
        Fault::kInvalid,
        "a server's queue is not predicted; give --phase decode, with the users as --batch-size");
  if (options.weight_bits)
    target.model.ledger = InFloats(target.model.ledger, *options.weight_bits / 8);
  for (const Key* key : CountKeys()) {
    if (!key->applies(target.work.phase)) target.work.*key->count = 0;
  }
  const Ledger& ledger = target.model.ledger;
  if (const auto overflow = ContextOverflow(target.work, {.context = ledger.context});
      overflow && ledger.context > 0)
    throw Error(Fault::kInvalid, *overflow);
  if (!ledger.IsSureAt(target.work.positions()))
    throw Error(Fault::kInvalid, "the model's header does not say which layers see over ",
                ledger.sure_positions, " positions; ask for no more");
  return target;
}

MeasuredCase MeasuredCaseOf(const ResultRow& row, const v1::GetResultResponse& result) {
  const double latency_s = *row.Number(col::kLatencyS);
  return {{CostModelOf(result.shape(), FormatsOf(row), result.conditions()), WorkOf(row)},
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
  Predictor(const PredictOptions& options, const KnownModel& model)
      : options_(options),
        model_(model),
        precision_(options.precision.empty() ? model.precision
                                             : CanonicalPrecision(options.precision)),
        target_(TargetOf(options, model, precision_)),
        kernels_(ParseKernels(absl::AsciiStrToLower(options.kernels))) {}

  // A described device has no vendor.
  void AddEstimate(const Datasheet& device) {
    if (!estimator_) StartEstimates();
    const std::optional<double>& launch = options_.launch_microseconds;
    const bool is_described = device.vendor.empty();
    const double memory_bytes =
        options_.memory_gbytes ? *options_.memory_gbytes * 1e9 : device.memory_bytes.value_or(0);
    const Holder holder = is_described ? Holder::kLibtorchOnCpu : Holder::kServer;
    Cells cells = {{"device", device.name.empty() ? "the described hardware" : device.name},
                   {col::kDeviceName, TextOrNull(device.name)},
                   {"basis", "estimate"},
                   {col::kCeilingBasis, kDatasheetBasis},
                   {"extrapolated", IsExtrapolated(target_, precision_) ? "yes" : "no"}};
    std::optional<Prediction> prediction;
    if (!device.bytes_per_second) {
      cells["note"] =
          "its buyer chooses its memory; describe it with --gflops, --bandwidth and --memory-gb";
    } else if (!is_described && Needed(target_.work, holder) > memory_bytes) {
      cells["note"] = "it does not fit";
    } else {
      prediction = estimator_->Estimate(target_, precision_, device,
                                        launch ? std::optional(*launch / 1e6) : std::nullopt);
    }
    AddRow(std::move(cells), prediction, memory_bytes, holder);
  }

  // `rows` are one device's, at one thread count.
  absl::Status AddDevice(Rows rows, const ProvenanceSource& provenance) {
    Cells cells = {{"device", DeviceText(rows.front())}};
    for (const std::string& column : Columns{col::kDeviceId, col::kDeviceName, col::kThreads})
      cells[column] = rows.front().At(column);
    // Ridgeline's own, unless it cannot run the case or the filters leave only others.
    const auto is_own = [](const ResultRow& row) { return row.Text(col::kEngine) == kOwnEngine; };
    const auto first =
        IsOwnCase() ? std::ranges::find_if(rows, is_own) : std::ranges::find_if_not(rows, is_own);
    const std::string engine = (first != rows.end() ? *first : rows.front()).Text(col::kEngine);
    cells[col::kEngine] = TextOrNull(engine);
    std::erase_if(rows, [&](const ResultRow& row) {
      return !CanPredictFrom(row, engine, precision_, Name(kernels_));
    });
    if (rows.empty()) {
      const std::string note =
          absl::StrCat("it has no ceilings and results in ", precision_, " with ", Name(kernels_),
                       " kernels; run a sweep on it");
      table_.notes.push_back(absl::StrCat(ExactText(cells["device"]), ": ", note, "."));
      cells["note"] = note;
      AddRow(std::move(cells), std::nullopt, 0);
      return absl::OkStatus();
    }
    ASSIGN_OR_RETURN(const DeviceRecord record, RecordOf(std::move(rows), provenance));
    cells.insert({{"basis", "measured"},
                  {col::kCeilingBasis, kMeasuredBasis},
                  {"evidence_cases", std::ssize(record.cases)}});
    AddRow(std::move(cells), PredictFromCases(target_, record.ceilings, record.cases),
           record.device.memory_bytes(), HolderOf(record.device.backend(), engine));

    return absl::OkStatus();
  }

  Table& table() { return table_; }

 private:
  using Cells = std::map<std::string, Cell>;

  bool IsOwnCase() const { return model_.shape && IsOwnPrecision(precision_); }

  void StartEstimates() {
    estimator_.emplace();
    table_.notes.push_back(absl::StrCat(
        "This is an estimate, from a datasheet and from what llama.cpp reached with like models on "
        "like devices in ",
        PublishedRuns().size(), " published runs.",
        IsExtrapolated(target_, precision_)
            ? " For this case it is extrapolated, and may be off by more than its interval."
            : ""));
  }

  double Needed(const Work& work, Holder holder) const {
    if (!IsOwnCase() || options_.weight_bits || !options_.devices.empty())
      return std::round(MemoryNeeded(target_.model, work));
    return std::round(MemoryNeeded(*model_.shape,
                                   ParseFormats(precision_, CanonicalPrecision(options_.kv_type)),
                                   kernels_, work, {holder}));
  }

  // The most positions of each sequence that fit, in a decode of the case's batch.
  int64_t MaxContext(double memory_bytes, Holder holder) const {
    const int64_t context = target_.model.ledger.context;
    const auto lengths =
        std::views::iota(int64_t{1}, (context > 0 ? context : kLargestShape.context) + 1);
    return std::ranges::partition_point(
               lengths,
               [&](int64_t length) {
                 return Needed({Phase::kDecode, length - 1, target_.work.batch_size, 1}, holder) <=
                        memory_bytes;
               }) -
           lengths.begin();
  }

  // `memory_bytes` is 0 if it is unknown.
  void AddRow(Cells cells, const std::optional<Prediction>& prediction, double memory_bytes,
              Holder holder = Holder::kLibtorchOnCpu) {
    const Work& c = target_.work;
    const double needed = Needed(c, holder);
    if (memory_bytes > 0) cells["max_context"] = MaxContext(memory_bytes, holder);
    cells.insert({{col::kModel, model_.name},
                  {col::kKvType, TextOrNull(CanonicalPrecision(options_.kv_type))},
                  {col::kCostBasis, std::string(Name(target_.model.ledger.basis))},
                  {col::kPhase, std::string(Name(c.phase))},
                  {col::kPrecision, precision_},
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
  const KnownModel& model_;
  std::string precision_;
  ModelCase target_;
  Kernels kernels_;
  std::optional<Estimator> estimator_;
  Table table_{
      .columns = PredictionColumns(),
      .detail = {col::kDeviceId, col::kDeviceName, "basis", "floor_s", "memory_needed_bytes",
                 "evidence_cases", "note", col::kCostBasis, col::kCeilingBasis}};
};

// A whole name, or else a pattern or a part of one.
std::vector<const Datasheet*> DatasheetsCalled(const std::string& text) {
  if (const Datasheet* named = FindDatasheet(text);
      named != nullptr && text.find_first_of("*?") == std::string::npos)
    return {named};
  std::vector<const Datasheet*> found;
  const std::string pattern = text == "all" ? "*" : "*" + text + "*";
  for (const Datasheet& sheet : Datasheets()) {
    if (fnmatch(pattern.c_str(), sheet.name.c_str(), FNM_CASEFOLD) == 0) found.push_back(&sheet);
  }
  if (!found.empty()) return found;
  throw Error(Fault::kInvalid, "--device '", Printable(text),
              "' has no datasheet here; `--device all` lists those that do, and "
              "--gflops, --bandwidth and --memory-gb describe any other");
}

absl::Status SortByLatency(Table& table) {
  v1::SortKey fastest;
  fastest.set_column(col::kLatencyS.name);
  return SortTable(table, {fastest});
}

}  // namespace

CostModel KnownModel::In(const std::string& wanted, const std::string& kv_type) const {
  const Formats formats = FormatsAsRun(wanted, kv_type);
  if (ledger && ledger->basis == CostBasis::kHeader && wanted == ledger->precision)
    return {*ledger, formats};
  if (shape && IsOwnPrecision(wanted)) return {*shape, formats};
  if (auto estimate =
          InFileType(ledger ? *ledger : CostModel(*shape, Precision::kFp16).ledger, wanted))
    return {*std::move(estimate), formats};
  throw Error(Fault::kInvalid, "the precision '", Printable(wanted), "' is unknown; ",
              SuggestSpelling(wanted, FileTypeNames()));
}

bool CanPredictFrom(const ResultRow& row, std::string_view engine, std::string_view precision,
                    std::string_view kernels) {
  const double gpu_share = row.Number(col::kGpuShare).value_or(0);
  const bool is_split = (gpu_share > 0 && gpu_share < 1) || row.HasFlag(kSeveralGpusFlag);
  return row.has_own_ceilings() && !is_split && !row.phase().needs_server &&
         row.Text(col::kDraft).empty() && row.Text(col::kSparsity).empty() &&
         row.Text(col::kSettings).empty() && row.Text(col::kEngine) == engine &&
         row.Text(col::kPrecision) == precision && row.Text(col::kKernels) == kernels;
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
    for (const ResultRow& row : model) record.cases.push_back(MeasuredCaseOf(row, result));
  }
  return record;
}

absl::StatusOr<KnownModel> StoredModel(const std::string& model, const ResultSource& source,
                                       const ProvenanceSource& provenance) {
  v1::ResultFilter filter;
  RequireOneOf(filter, col::kModel, {ValidUtf8(model)});
  ASSIGN_OR_RETURN(const Rows any, AllRows(source, NewestFirst(GoodResultsOf(filter), 1)));
  RequireOneOf(filter, col::kSource, {"ridgeline"});
  ASSIGN_OR_RETURN(const Rows own, AllRows(source, NewestFirst(GoodResultsOf(filter), 1)));
  if (!own.empty()) {
    ASSIGN_OR_RETURN(const v1::GetResultResponse result, provenance(own.front()));
    KnownModel known{model};
    if (HasArchitecture(result.shape())) known.shape = FromProto(result.shape());
    if (!result.shape().ledger().empty()) {
      known.ledger = ParseLedger(result.shape().ledger());
      known.ledger->places.clear();
      for (Stage& stage : known.ledger->stages) stage.place = 0;
      known.precision = known.ledger->precision = own.front().Text(col::kPrecision);
    }
    if (result.has_shape()) return known;
  }
  if (!any.empty()) {
    return absl::InvalidArgumentError(absl::StrCat(
        "--model '", model, "' has only results from ", any.front().Text(col::kSource),
        ", which do not record its layers and widths; run one case of it in a sweep first"));
  }
  std::vector<std::string_view> names;
  for (const NamedModel& named : NamedModels()) names.push_back(named.name);
  for (const PublishedShape& shape : PublishedShapes()) names.push_back(shape.name);
  return absl::InvalidArgumentError(
      "--model '" + model + "' has no known shape; " + SuggestSpelling(model, names) +
      ". For another model, give its GGUF file, its folder or its id on the Hub, or a shape such "
      "as "
      "'{layers: 24, width: 2048, heads: 16}', or run one case of it in a sweep first");
}

Table PredictForDescribed(const PredictOptions& options, const KnownModel& model,
                          const std::string& device_name) {
  const double flops = *options.gflops_per_sec * 1e9;
  Predictor predictor(options, model);
  predictor.AddEstimate({.name = device_name,
                         .bytes_per_second = *options.gbytes_per_sec * 1e9,
                         .fp16_flops = flops,
                         .fp16_sums_flops = flops});
  return predictor.table();
}

Table PredictForDatasheets(const PredictOptions& options, const KnownModel& model) {
  std::set<const Datasheet*> devices;
  for (const std::string& text : options.devices)
    std::ranges::copy(DatasheetsCalled(text), std::inserter(devices, devices.end()));
  Predictor predictor(options, model);
  for (const Datasheet* device : devices) predictor.AddEstimate(*device);
  Table table = predictor.table();
  SortByLatency(table).IgnoreError();
  table.notes = predictor.table().notes;  // Each row says why it has no latency.
  return table;
}

absl::StatusOr<Table> PredictForMeasured(const PredictOptions& options, const KnownModel& model,
                                         const v1::ResultFilter& filter, const ResultSource& source,
                                         const ProvenanceSource& provenance) {
  Predictor predictor(options, model);
  v1::QueryResultsRequest request = GoodResultsOf(filter);
  request.set_latest(true);
  ASSIGN_OR_RETURN(Rows rows, AllRows(source, request));
  std::erase_if(rows, [](const ResultRow& row) {
    return !row.has_model() || row.Text(col::kWorkload).empty();
  });
  const auto device_of = [](const ResultRow& row) {
    return std::pair(DeviceOf(row), row.At(col::kThreads));
  };
  for (const Rows& device : GroupBy(rows, device_of))
    RETURN_IF_ERROR(predictor.AddDevice(device, provenance));
  RETURN_IF_ERROR(SortByLatency(predictor.table()));
  return predictor.table();
}

}  // namespace ridgeline
