#include "coordinator/present/main_columns.h"

#include "measure/columns.h"

namespace ridgeline {
namespace {

// These tell something only where they differ between rows that agree in those.
const std::map<std::string, Columns> kImpliedBy = {
    {col::kModelDigest, {col::kModel, col::kWeights}},
    {col::kQuantization, {col::kPrecision, col::kEngine}}};

Columns DescribingColumns() {
  return Union(Union({col::kSweepId, col::kDeviceName, col::kDeviceId, col::kBackend, col::kModel,
                      col::kPhase},
                     CaseColumns()),
               {col::kWarps, col::kStatus});
}

}  // namespace

bool AsksForMain(const Columns& asked, Format format) {
  return asked.empty() ? format == Format::kLatex : std::ranges::count(asked, kMainColumns) > 0;
}

MainColumns MainColumns::OfResults() {
  return MainColumns(
      Union(DescribingColumns(),
            {col::kLatencyS, col::kLatencyLowS, col::kLatencyHighS, col::kTokensPerSec, col::kTtftS,
             col::kTpotS, col::kFailedRequests, col::kCacheHitFraction, col::kBound,
             col::kRoofFraction, col::kCostBasis, col::kCeilingBasis, col::kFlags}));
}

MainColumns MainColumns::OfListing() {
  return MainColumns(Union(DescribingColumns(), {col::kLatencyS, col::kTokensPerSec,
                                                 col::kFailedRequests, col::kFlags}));
}

void MainColumns::Add(const ResultRow& row) {
  if (first_.empty()) first_ = row.Select(candidates_);
  has_doubtful_basis_ = has_doubtful_basis_ || row.Text(col::kCostBasis) == "estimate" ||
                        row.Text(col::kCeilingBasis) == kDatasheetBasis ||
                        row.Text(col::kCeilingBasis) == kLikeDeviceBasis;
  for (size_t i = 0; i < candidates_.size(); ++i) {
    const std::string& name = candidates_[i];
    if (varies_[i]) continue;
    differs_[i] = differs_[i] || row.At(name) != first_[i];
    if (!kImpliedBy.contains(name)) {
      varies_[i] = differs_[i];
    } else if (row.At(name).index() != 0) {
      std::vector<Cell> beside = row.Select(kImpliedBy.at(name));
      beside.emplace_back(name);
      varies_[i] = followers_.emplace(beside, row.At(name)).first->second != row.At(name);
    }
  }
}

bool MainColumns::Tells(size_t index) const {
  static const Columns kAlwaysShown = {col::kDeviceName, col::kModel,     col::kPhase,
                                       col::kPrecision,  col::kBatchSize, col::kSequenceLength,
                                       col::kNewTokens};
  const std::string& name = candidates_[index];
  if (name == col::kCostBasis || name == col::kCeilingBasis) return has_doubtful_basis_;
  if (first_.empty() || varies_[index]) return true;
  if (first_[index].index() == 0 || name == col::kSweepId) return false;
  if (name == col::kFailedRequests) return first_[index] != Cell(int64_t{0});
  if (name == col::kStatus) return first_[index] != Cell("ok");
  const Column* column = FindColumn(name);
  return column == nullptr || column->of == Of::kResult ||
         std::ranges::count(kAlwaysShown, name) > 0;
}

MainColumns::Labels MainColumns::SharedAndOthers() const {
  Labels labels;
  for (size_t i = 0; i < first_.size(); ++i) {
    const std::string& name = candidates_[i];
    const bool is_of_case = FindColumn(name) != nullptr && FindColumn(name)->of == Of::kCase;
    const bool is_label =
        name == "device" || (is_of_case && name != col::kBatchSize && name != col::kRequestRate);
    if (!differs_[i] && first_[i].index() == 0) continue;
    if (differs_[i] || !is_label) {
      labels.others.push_back(name);
    } else {
      labels.shared.push_back((first_[i].index() == 1 ? name + " " : "") + ExactText(first_[i]));
    }
  }
  return labels;
}

Columns MainColumns::Expand(const Columns& asked) const {
  Columns main;
  for (size_t i = 0; i < candidates_.size(); ++i) {
    if (Tells(i)) main.push_back(candidates_[i]);
  }
  if (asked.empty()) return main;
  Columns columns;
  for (const std::string& name : asked)
    columns = Union(std::move(columns), name == kMainColumns ? main : Columns{name});
  return columns;
}

}  // namespace ridgeline
