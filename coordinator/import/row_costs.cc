#include "coordinator/import/row_costs.h"

#include <absl/strings/str_join.h>

#include <cmath>

#include "common/text/text.h"
#include "model/families/family.h"
#include "model/headers/estimates.h"
#include "model/headers/published_shapes.h"

namespace ridgeline {
namespace {

std::string SettingOf(const ForeignRow& row, const std::string& name,
                      const std::string& usual = "") {
  return row.settings.contains(name) ? row.settings.at(name) : usual;
}

bool MayBeOf(const Ledger& ledger, const DescribedFile& file) {
  const auto agree = [](double said, double own) {
    return said == 0 || std::abs(said / own - 1) < 0.005;
  };
  return agree(file.parameters, ledger.parameters) && agree(file.bytes, ledger.weight_bytes);
}

// By the first word of its description and its parameters, since one label may have several sizes.
std::optional<Ledger> PublishedLedgerOf(const DescribedFile& file) {
  if (file.parameters == 0) return std::nullopt;
  const double tolerance = std::max(file.tolerance, 1e-4 * file.parameters);
  if (const PublishedShape* shape =
          FindPublishedShape(file.architecture, file.parameters, tolerance))
    return shape->ledger;
  const NamedModel* const named =
      FindNamedModel(file.architecture, file.parameters, file.tolerance);
  return named != nullptr ? std::optional(CostModel(named->shape, Precision::kFp16).ledger)
                          : std::nullopt;
}

// The likeliest first. A mixture's recipe, which only its file's name tells, moves it by a third.
std::vector<Ledger> EstimatedLedgersOf(ForeignRow& row) {
  const DescribedFile& file = row.file;
  const std::optional<Ledger> shape = PublishedLedgerOf(file);
  if (!shape || file.bytes == 0) return {};
  const std::string recipe = ExactText(row.cells[col::kQuantization]);
  std::vector<Spread> spreads = {Spread::kEven};
  if (shape->experts > 0 && 8 * file.bytes / file.parameters < 8.45) {
    if (recipe.starts_with("MXFP4") || recipe.starts_with("UD-") || shape->family == "gpt-oss") {
      spreads = {Spread::kQ8Dense};
    } else if (!file.names_recipe) {
      spreads.push_back(Spread::kQ8Dense);
    }
  }
  std::vector<Ledger> ledgers;
  for (const Spread spread : spreads) {
    if (auto ledger = WithFileSize(*shape, file.parameters, file.bytes, spread))
      ledgers.push_back(*std::move(ledger));
  }
  return ledgers;
}

// The mean of the keys' and the values'.
std::optional<double> CacheBytesOf(const ForeignRow& row) {
  static const std::map<std::string, double> bits = {{"f32", 32},   {"f16", 16},   {"bf16", 16},
                                                     {"q8_0", 8.5}, {"q5_1", 6},   {"q5_0", 5.5},
                                                     {"q4_1", 5},   {"q4_0", 4.5}, {"iq4_nl", 4.5}};
  const std::string keys = SettingOf(row, "type_k", "f16");
  const std::string values = SettingOf(row, "type_v", "f16");
  return bits.contains(keys) && bits.contains(values)
             ? std::optional((bits.at(keys) + bits.at(values)) / 16)
             : std::nullopt;
}

bool MayBeSplit(const ForeignRow& row) {
  for (const char* flag : {kPartlyOnCpuFlag, kSeveralGpusFlag, "maybe-offloaded"}) {
    if (std::ranges::count(row.flags, flag) > 0) return true;
  }
  return SettingOf(row, "n_cpu_moe", "0") != "0" || SettingOf(row, "no_kv_offload", "0") != "0" ||
         SettingOf(row, "tensor_buft_overrides", "none") != "none" ||
         SettingOf(row, "fit_target", "0") != "0" || !SettingOf(row, "rpc_servers").empty();
}

void AddCosts(const std::vector<Ledger>& ledgers, std::span<const MeasuredCard> cards,
              ForeignRow& row) {
  NamedCells& cells = row.cells;
  const auto count = [&](const Column& column) {
    return cells[column].index() == 1 ? std::get<int64_t>(cells[column]) : 0;
  };
  const std::string phase = ExactText(cells[col::kPhase]);
  const std::optional<double> cache_bytes = CacheBytesOf(row);
  const auto* const rate = std::get_if<double>(&cells[col::kTokensPerSec]);
  for (const auto& [name, cell] : SizeCells(ledgers.front())) cells[name] = cell;
  if ((phase != "decode" && phase != "prefill") || !cache_bytes || rate == nullptr ||
      SettingOf(row, "embeddings", "0") != "0")
    return;
  const Work work{ParsePhase(phase), count(col::kSequenceLength), count(col::kBatchSize),
                  count(col::kNewTokens), count(col::kCachedTokens)};
  const double seconds = TokensPerLatency(work) / *rate;
  if (!ledgers.front().IsSureAt(work.positions())) {
    row.flags.emplace_back(kWindowUnknownFlag);
    return;
  }
  std::vector<CostRange> costs;
  for (const Ledger& ledger : ledgers) {
    CostModel model(ledger, Precision::kQ4_0);
    model.sizes.kv_cache = *cache_bytes;
    costs.push_back({model.At(work), model.At(work, {})});
  }
  for (const auto& [name, cell] : WorkCells(costs.front().usual, seconds)) cells[name] = cell;
  cells[col::kCostBasis] = std::string(Name(ledgers.front().basis));
  if (MayBeSplit(row)) {
    cells[col::kCostNote] = "the file does not say which device held which weights";
    return;
  }
  if (cells[col::kBackend].index() != 0)
    cells[col::kGpuShare] = cells[col::kBackend] == Cell("cpu") ? 0.0 : 1.0;
  if (cells[col::kBackend] == Cell("cpu")) return;
  NamedCells usual = cells;
  NamedCells other = cells;
  const bool beats_roof = AddBorrowedRoof(costs.front(), seconds, cards, usual);
  if (costs.size() > 1) {
    AddBorrowedRoof(costs.back(), seconds, cards, other);
    const auto speed = [&](const CostRange& cost) {
      return ThreeDigits(cost.usual.bytes() / seconds / 1e9);
    };
    const auto* const share = std::get_if<double>(&usual[col::kRoofFraction]);
    const auto* const other_share = std::get_if<double>(&other[col::kRoofFraction]);
    if (share == nullptr || other_share == nullptr || std::abs(*other_share / *share - 1) > 0.1 ||
        usual[col::kBound] != other[col::kBound]) {
      cells[col::kCostNote] = Concat(
          speed(costs.front()), " GB/s in a stock recipe and ", speed(costs.back()),
          " in a UD one, and the table does not say which; import it again with --model-file");
      return;
    }
  }
  cells = std::move(usual);
  if (beats_roof) row.flags.emplace_back("above-roof");
}

}  // namespace

absl::Status AddLedgers(const std::optional<Ledger>& exact, std::span<const MeasuredCard> cards,
                        ForeignFile& file) {
  int64_t of_that_file = 0;
  std::vector<ForeignFile*> parts = {&file};
  for (ForeignFile& part : file.further) parts.push_back(&part);
  for (ForeignFile* part : parts) {
    if (part->source != "llama-bench" && part->source != "llama-batched-bench") continue;
    for (ForeignRow& row : part->rows) {
      const bool is_exact = exact && MayBeOf(*exact, row.file);
      const std::vector<Ledger> ledgers = is_exact ? std::vector{*exact} : EstimatedLedgersOf(row);
      if (ledgers.empty() || (!is_exact && row.cells[col::kBytes].index() != 0)) continue;
      of_that_file += is_exact ? 1 : 0;
      AddCosts(ledgers, cards, row);
      std::ranges::sort(row.flags);
      row.cells[col::kFlags] = TextOrNull(absl::StrJoin(row.flags, ","));
    }
  }
  if (!exact || of_that_file > 0) return absl::OkStatus();
  return absl::InvalidArgumentError(
      Concat("--model-file has ", ThreeDigits(exact->parameters / 1e9), " billion parameters in ",
             HumanBytes(exact->weight_bytes),
             ", and no row of llama-bench or llama-batched-bench here is of such a model; name the "
             "file that was run"));
}

}  // namespace ridgeline
