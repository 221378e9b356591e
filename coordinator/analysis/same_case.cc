#include "coordinator/analysis/same_case.h"

#include <map>

#include "coordinator/analysis/row_flags.h"

namespace ridgeline {
namespace {

// A file of prompts sets their lengths, whose mean depends on how far a run came.
std::vector<Cell> AskedCells(const ResultRow& row, const Columns& columns) {
  return row.Text(col::kPrompts).empty() ? row.Select(columns)
                                         : row.With(col::kSequenceLength, {}).Select(columns);
}

// Empty if the row has no stock recipe.
std::string StockRecipeOf(const ResultRow& row) {
  static const std::map<std::string, std::string> recipes = {
      {"Q8_0", "q8_0"}, {"Q4_0", "q4_0"}, {"Q4_K - Medium", "q4_k_m"}};
  const std::string quantization = row.Text(col::kQuantization);
  if (quantization.starts_with("blocks=")) return row.Text(col::kPrecision);
  return recipes.contains(quantization) ? recipes.at(quantization) : "";
}

}  // namespace

DeviceKey DeviceOf(const ResultRow& row) {
  const bool is_unnamed = row.Text(col::kDeviceId).empty() && row.Text(col::kDeviceName).empty();
  return {is_unnamed ? std::vector{row.At(col::kSweepId)}
                     : std::vector{row.At(col::kDeviceId), row.At(col::kDeviceName),
                                   row.At(col::kBackend)}};
}

DeviceKey LastingDeviceOf(const ResultRow& row) {
  if (!row.Text(col::kDeviceId).empty() && row.Count(col::kEachClass) == 0)
    return {{row.At(col::kDeviceId)}};
  return {{row.Text(col::kDeviceName).empty() ? row.At(col::kSweepId) : row.At(col::kDeviceName),
           row.At(col::kBackend)}};
}

CaseKey CaseOf(const ResultRow& row) {
  static const Columns columns = ColumnNames(Of::kCase);
  return {AskedCells(row, columns)};
}

CaseKey LastingCaseOf(const ResultRow& row) {
  static const Columns columns = Without(ColumnNames(Of::kCase), {col::kQuantization});
  return row.own() ? CaseKey{AskedCells(row, columns)} : CaseOf(row);
}

const Columns& KeysFoundByRunning() {
  static const Columns keys = {col::kWorkload,     col::kModelDigest, col::kPrecision,
                               col::kQuantization, col::kKvType,      col::kThreads};
  return keys;
}

CaseKey SubmittedCaseOf(const ResultRow& row) {
  static const Columns columns = Without(ColumnNames(Of::kCase), KeysFoundByRunning());
  return {AskedCells(row, columns)};
}

bool AgreeWhereKnown(const ResultRow& a, const ResultRow& b, const Columns& columns) {
  return std::ranges::all_of(columns, [&](const std::string& key) {
    return a.At(key).index() == 0 || b.At(key).index() == 0 || a.At(key) == b.At(key);
  });
}

bool IsNewer(const ResultRow& a, const ResultRow& b) {
  return std::tie(a.At(col::kMeasuredAt), a.At(col::kResultId)) >
         std::tie(b.At(col::kMeasuredAt), b.At(col::kResultId));
}

std::vector<Cell> CaseCells(const ResultRow& row, const Columns& columns) {
  const std::string recipe = StockRecipeOf(row);
  std::vector<Cell> cells = AskedCells(row, columns);
  for (size_t i = 0; i < columns.size(); ++i) {
    const std::string& column = columns[i];
    Cell& cell = cells[i];
    if (column == col::kModel && !row.Text(col::kPublishedModel).empty())
      cell = row.At(col::kPublishedModel);
    if (column == col::kPrecision && !recipe.empty()) cell = recipe;
    if (column == col::kQuantization && !recipe.empty()) cell = {};
    if (column == col::kKvType && row.Text(column) == OwnKvType(row.Text(col::kPrecision)))
      cell = {};
    if (column == col::kSequenceLength && cell == Cell(int64_t{0})) cell = int64_t{1};
  }
  return cells;
}

ResultRow NearLengths::Snapped(const ResultRow& row) {
  if (!row.phase().needs_server && !row.HasFlag(kMeanLengthsFlag)) return row;
  const Lengths own{row.Text(col::kPrompts).empty() ? row.Count(col::kSequenceLength) : 0,
                    row.Count(col::kNewTokens), row.HasFlag(kMeanLengthsFlag)};
  const auto near = [](int64_t a, int64_t b) { return 20 * std::abs(a - b) <= std::max(a, b); };
  for (const Lengths& first : seen_) {
    if (first.prompt == own.prompt && first.answer == own.answer) return row;
    if ((first.are_means || own.are_means) && near(first.prompt, own.prompt) &&
        near(first.answer, own.answer))
      return row.With(col::kSequenceLength, first.prompt)
          .With(col::kNewTokens, CountOrNull(first.answer));
  }
  seen_.push_back(own);
  return row;
}

}  // namespace ridgeline
