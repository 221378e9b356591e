#include "coordinator/analysis/borrowed_roofs.h"

#include <cmath>

#include "common/devices/chip_name.h"
#include "common/devices/datasheets.h"
#include "common/rpc/conversions.h"
#include "common/system/status.h"

namespace ridgeline {
namespace {

bool IsFloatName(const std::string& precision) {
  return precision.ends_with("16") || precision.ends_with("32");
}

// Such a row does not say its memory, so all that is known of that name must agree on it.
std::optional<Roofs> RoofsOfLikeCard(const std::string& name, const std::string& precision,
                                     const Cost& cost, std::span<const MeasuredCard> cards) {
  const ChipName chip = ChipNameOf(name);
  const Datasheet* const sheet = FindDatasheet(name);
  std::optional<double> memory = sheet != nullptr ? sheet->memory_bytes : std::nullopt;
  std::optional<Roofs> roofs;
  for (const MeasuredCard& card : cards) {
    if (card.chip != chip.model || chip.is_generic()) continue;
    if (!memory) memory = card.memory_bytes;
    if (!(std::abs(card.memory_bytes / *memory - 1) < 0.1)) return std::nullopt;
    if (card.precision != precision && (IsFloatName(card.precision) || IsFloatName(precision)))
      continue;
    Roofs own = RoofsFor(card.ceilings, cost);
    const double floats = own.flops_per_second * own.float_share;
    for (const auto& [ceiling, rate] : card.ceilings.other_compute)
      own.flops_per_second = std::max(own.flops_per_second, rate);
    own.float_share = floats / own.flops_per_second;
    if (!roofs || own.flops_per_second > roofs->flops_per_second) roofs = own;
  }
  return roofs;
}

std::optional<Roofs> RoofsOfDatasheet(const std::string& name, const std::string& precision) {
  const Datasheet* const sheet = FindDatasheet(name);
  if (sheet == nullptr || !sheet->bytes_per_second) return std::nullopt;
  const double peak = sheet->PeakFor(precision);
  return Roofs{peak, *sheet->bytes_per_second, 0, sheet->fp16_sums_flops / peak};
}

}  // namespace

absl::StatusOr<std::vector<MeasuredCard>> FindMeasuredCards(const ResultSource& source,
                                                            const ProvenanceSource& provenance) {
  constexpr int64_t kNewestLookedAt = 5000;
  v1::ResultFilter filter;
  RequireOneOf(filter, col::kDeviceKind, {"discrete-gpu"});
  RequireOneOf(filter, col::kCeilingBasis, {kMeasuredBasis});
  const Columns of_a_card = {col::kDeviceId, col::kDeviceName, col::kPrecision, col::kArithmetic};
  ASSIGN_OR_RETURN(
      const Rows rows,
      AllRows(source, NewestFirst(GoodResultsOf(filter, Union(of_a_card, {col::kResultId})),
                                  kNewestLookedAt)));
  std::vector<MeasuredCard> cards;
  for (const Rows& alike : GroupRows(rows, of_a_card)) {
    const ResultRow& row = alike.front();
    ASSIGN_OR_RETURN(const v1::GetResultResponse found, provenance(row));
    if (!found.has_ceilings() || found.ceilings().contended()) continue;
    cards.push_back({ChipNameOf(row.Text(col::kDeviceName)).model, found.device().memory_bytes(),
                     row.Text(col::kPrecision), FromProto(found.ceilings())});
    cards.back().ceilings.samples.clear();
  }
  return cards;
}

NamedCells WorkCells(const Cost& cost, double latency_s) {
  constexpr double kMostCounted = 9e18;
  const auto count = [&](double figure) {
    return figure < kMostCounted ? Cell(int64_t{std::llround(figure)}) : Cell();
  };
  return {{col::kFlops, count(cost.flops())},
          {col::kBytes, count(cost.bytes())},
          {col::kIntensity, cost.flops() / cost.bytes()},
          {col::kGflopsPerSec, cost.flops() / latency_s / 1e9},
          {col::kGbytesPerSec, cost.bytes() / latency_s / 1e9}};
}

NamedCells SizeCells(const Ledger& ledger) {
  return {{col::kParameters, int64_t{std::llround(ledger.parameters)}},
          {col::kActiveParameters, int64_t{std::llround(ledger.ActiveWeights())}}};
}

bool AddBorrowedRoof(const CostRange& cost, double latency_s, std::span<const MeasuredCard> cards,
                     NamedCells& cells) {
  const std::string name = ExactText(cells[col::kDeviceName]);
  const std::string precision = ExactText(cells[col::kPrecision]);
  const auto is_beaten = [&](const Roofs& roofs) {
    return Judge(cost.least, roofs, latency_s).roof_fraction > kImpossibleRoofFraction;
  };
  std::optional<Roofs> roofs = RoofsOfLikeCard(name, precision, cost.usual, cards);
  // Its engine may have an arithmetic that was not probed there.
  const bool is_measured = roofs && !is_beaten(*roofs);
  if (!is_measured) roofs = RoofsOfDatasheet(name, precision);
  if (!roofs) return false;
  const Verdict verdict =
      Agreed(Judge(cost.usual, *roofs, latency_s), Judge(cost.least, *roofs, latency_s));
  cells[col::kCeilingBasis] = is_measured ? kLikeDeviceBasis : kDatasheetBasis;
  cells[col::kPeakGflopsPerSec] = roofs->flops_per_second / 1e9;
  cells[col::kPeakGbytesPerSec] = roofs->bytes_per_second / 1e9;
  cells[col::kRoof] = std::string(verdict.roof);
  cells[col::kRoofFraction] = verdict.roof_fraction;
  if (is_measured)
    cells[col::kBound] = std::string(verdict.bound);  // No software reaches a datasheet.
  return is_beaten(*roofs);
}

}  // namespace ridgeline
