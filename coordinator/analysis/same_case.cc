#include "coordinator/analysis/same_case.h"

#include <map>

#include "coordinator/analysis/row_flags.h"

namespace ridgeline {
namespace {

// Empty if the row has no stock recipe.
std::string StockRecipeOf(const ResultRow& row) {
  static const std::map<std::string, std::string> recipes = {
      {"Q8_0", "q8_0"}, {"Q4_0", "q4_0"}, {"Q4_K - Medium", "q4_k_m"}};
  const std::string quantization = row.Text("quantization");
  if (quantization.starts_with("blocks=")) return row.Text("precision");
  return recipes.contains(quantization) ? recipes.at(quantization) : "";
}

}  // namespace

std::vector<Cell> CaseCells(const ResultRow& row, const std::vector<std::string>& columns) {
  const std::string recipe = StockRecipeOf(row);
  std::vector<Cell> cells = row.Select(columns);
  for (size_t i = 0; i < columns.size(); ++i) {
    const std::string& column = columns[i];
    Cell& cell = cells[i];
    if (column == "model" && !row.Text("published_model").empty()) cell = row.At("published_model");
    if (column == "precision" && !recipe.empty()) cell = recipe;
    if (column == "quantization" && !recipe.empty()) cell = {};
    if (column == "kv_type" && row.Text(column) == OwnKvType(row.Text("precision"))) cell = {};
    if (column == "sequence_length" && cell == Cell(int64_t{0})) cell = int64_t{1};
  }
  return cells;
}

ResultRow NearLengths::Snapped(const ResultRow& row) {
  if (!IsServing(row)) return row;
  const Lengths own{row.Count("sequence_length"), row.Count("new_tokens"),
                    row.HasFlag(kMeanLengthsFlag)};
  const auto near = [](int64_t a, int64_t b) { return 20 * std::abs(a - b) <= std::max(a, b); };
  for (const Lengths& first : seen_) {
    if (first.prompt == own.prompt && first.answer == own.answer) return row;
    if ((first.are_means || own.are_means) && near(first.prompt, own.prompt) &&
        near(first.answer, own.answer))
      return row.With("sequence_length", first.prompt).With("new_tokens", first.answer);
  }
  seen_.push_back(own);
  return row;
}

}  // namespace ridgeline
