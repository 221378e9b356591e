#include <cmath>
#include <iostream>

#include "common/system/status.h"
#include "common/text/spelling.h"
#include "common/text/text.h"
#include "coordinator/commands/model_lookup.h"
#include "coordinator/present/result_table.h"
#include "measure/memory_needed.h"

namespace ridgeline {
namespace {

Table TableOfModel(const KnownModel& known, const InspectOptions& options) {
  const std::string own =
      known.ledger && !known.ledger->precision.empty() && known.ledger->basis == CostBasis::kHeader
          ? known.ledger->precision
          : known.precision;
  const std::string precision =
      options.precision.empty() ? own : CanonicalPrecision(options.precision);
  const std::string kv_type = CanonicalPrecision(options.kv_type);
  const CostModel model = known.In(precision, kv_type);
  const Ledger& ledger = model.ledger;
  constexpr int64_t kUsualContext = 4096;
  const int64_t context =
      options.context.value_or(ledger.context > 0 ? ledger.context : kUsualContext);
  const auto whole = [](double figure) {
    return Cell(int64_t{std::llround(std::min(figure, 9e18))});
  };
  const std::vector<std::pair<std::string, Cell>> cells = {
      {col::kModel, ValidUtf8(known.name)},
      {"family", TextOrNull(ledger.family)},
      {col::kPrecision, precision == "unknown" ? Cell() : precision},
      {col::kCostBasis, std::string(Name(ledger.basis))},
      {col::kParameters, whole(ledger.parameters)},
      {col::kActiveParameters, whole(ledger.ActiveWeights())},
      {"weight_bytes", whole(ledger.weight_bytes)},
      {"step_weight_bytes", whole(ledger.StepBytes())},
      {"step_flops", whole(2 * ledger.ActiveWeights())},
      {"context", context},
      {col::kBatchSize, options.batch_size},
      {col::kKvType, kv_type},
      {"kv_bytes",
       whole(options.batch_size * ledger.CachedNumbers(context) * model.sizes.kv_cache)},
      {"state_bytes", whole(options.batch_size * ledger.StateBytes())},
      {"memory_needed_bytes",
       whole(MemoryNeeded(model, {Phase::kDecode, context - 1, options.batch_size, 1}))},
      {col::kFlags, ledger.IsSureAt(context) ? Cell() : kWindowUnknownFlag}};
  Table table{.rows = {{}}};
  for (const auto& [name, cell] : cells) {
    table.columns.push_back(name);
    table.rows.front().push_back(cell);
  }
  if (ledger.basis == CostBasis::kEstimate)
    table.notes.emplace_back("Its bytes are an estimate. A file of it gives the exact ones.");
  if (!ledger.IsSureAt(context))
    table.notes.push_back(Concat("Its header does not say which layers see over ",
                                 ledger.sure_positions,
                                 " positions, so kv_bytes is as if all did."));
  if (context > ledger.context && ledger.context > 0)
    table.notes.push_back(Concat("The model's own context is ", ledger.context, "."));
  return table;
}

void PrintAsList(const Table& table) {
  for (size_t i = 0; i < table.columns.size(); ++i) {
    const std::string& name = table.columns[i];
    const Cell& cell = table.rows.front()[i];
    if (cell.index() == 0) continue;
    const double figure = cell.index() == 1 ? std::get<int64_t>(cell) : 0;
    const std::string shown = name.ends_with("_bytes") ? HumanBytes(figure)
                              : figure >= 1e9          ? ThreeDigits(figure / 1e9) + " billion"
                              : figure >= 1e6 && name != "context"
                                  ? ThreeDigits(figure / 1e6) + " million"
                                  : Printable(ExactText(cell));
    std::cout << name << std::string(21 - name.size(), ' ') << shown << "\n";
  }
  for (const std::string& note : table.notes) std::cout << Wrapped(note);
}

}  // namespace

absl::Status Inspect(const Endpoint& endpoint, const InspectOptions& options, Format format) {
  return Capture([&]() -> absl::Status {
    ASSIGN_OR_RETURN(const KnownModel model, LookUpModel(options.model, endpoint));
    const Table table = TableOfModel(model, options);
    if (format != Format::kTable) return PrintTable(table, table.columns, format);
    PrintAsList(table);
    return absl::OkStatus();
  });
}

}  // namespace ridgeline
