#include "coordinator/analysis/same_case.h"

#include <map>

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

}  // namespace ridgeline
