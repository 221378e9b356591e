#pragma once

#include <absl/container/flat_hash_map.h>

#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "common/text/row_writer.h"
#include "measure/ceilings.h"
#include "measure/formats.h"
#include "measure/keys.h"
#include "measure/work.h"

namespace ridgeline {

// Where each named column lies in the rows that share it. Cheap to copy.
class ColumnIndex {
 public:
  explicit ColumnIndex(const Columns& names) {
    auto places = std::make_shared<Places>();
    for (size_t i = 0; i < names.size(); ++i) places->by_name.emplace(names[i], i);
    places_ = places;
    for (const Column* column : ResultColumns()) places->of_view.push_back(Of(column->name));
  }

  // Past any row's end if there is no such column.
  size_t Of(const Column& column) const { return places_->of_view[column.index]; }
  size_t Of(std::string_view name) const {
    const auto found = places_->by_name.find(name);
    return found != places_->by_name.end() ? found->second : SIZE_MAX;
  }

 private:
  struct Places {
    absl::flat_hash_map<std::string, size_t> by_name;
    std::vector<size_t> of_view;
  };

  std::shared_ptr<const Places> places_;
};

// A row of the `results` view, read by a column or its name. A column that the row lacks is NULL.
// Copies share their cells.
class ResultRow {
 public:
  ResultRow(ColumnIndex columns, std::vector<Cell> cells)
      : columns_(std::move(columns)),
        cells_(std::make_shared<const std::vector<Cell>>(std::move(cells))) {}

  const Cell& At(const auto& column) const {
    static const Cell null;
    const size_t index = columns_.Of(column);
    return index < cells_->size() ? (*cells_)[index] : null;
  }

  // Empty for NULL.
  std::string Text(const auto& column) const { return ExactText(At(column)); }

  std::optional<double> Number(const auto& column) const {
    const Cell& cell = At(column);
    if (const auto* integer = std::get_if<int64_t>(&cell)) return static_cast<double>(*integer);
    if (const auto* real = std::get_if<double>(&cell)) return *real;
    return std::nullopt;
  }

  // 0 for NULL.
  int64_t Count(const auto& column) const {
    return static_cast<int64_t>(Number(column).value_or(0));
  }

  void Number(const col::Text&) const = delete;

  std::vector<Cell> Select(const Columns& columns) const {
    std::vector<Cell> cells;
    cells.reserve(columns.size());
    for (const auto& column : columns) cells.push_back(At(column));
    return cells;
  }

  const std::vector<Cell>& cells() const { return *cells_; }

  // A copy with another value in a column that it has.
  ResultRow With(std::string_view column, Cell cell) const {
    std::vector<Cell> cells = *cells_;
    cells.at(columns_.Of(column)) = std::move(cell);
    return {columns_, std::move(cells)};
  }

  bool HasFlag(std::string_view flag) const {
    return ("," + Text(col::kFlags) + ",").find("," + std::string(flag) + ",") != std::string::npos;
  }

  bool ok() const { return Text(col::kStatus) == "ok"; }
  PhaseTraits phase() const { return TraitsOfPhase(Text(col::kPhase)); }
  // Otherwise it has no tokens or verdict either.
  bool has_model() const { return Text(col::kWorkload) != kMatmulWorkload; }
  // Whether its roof rests on probes of its own device.
  bool has_own_ceilings() const {
    return Number(col::kRoofFraction) && Text(col::kCeilingBasis) != kDatasheetBasis &&
           Text(col::kCeilingBasis) != kLikeDeviceBasis;
  }
  // Whether Ridgeline measured it, and not another tool.
  bool own() const { return Text(col::kSource) == "ridgeline"; }

 private:
  ColumnIndex columns_;
  std::shared_ptr<const std::vector<Cell>> cells_;
};

using Rows = std::vector<ResultRow>;

// Those that go through the model together. A step of decoding or serving has one a sequence.
inline int64_t TokensInPass(const ResultRow& row) {
  const bool steps = row.phase().times_steps || row.phase().needs_server;
  return row.Count(col::kBatchSize) * (steps ? 1 : row.Count(col::kSequenceLength));
}

inline Formats FormatsOf(const ResultRow& row) {
  return FormatsAsRun(row.Text(col::kPrecision), row.Text(col::kKvType));
}

// Of the `measured` ones of its device, those that a row was judged by.
inline Ceilings CeilingsOf(const ResultRow& row, Ceilings measured) {
  const std::optional<double> replayed = row.Number(col::kReplayed);
  return AsRun(std::move(measured), ParseKernels(row.Text(col::kKernels)),
               replayed ? std::optional(*replayed != 0) : std::nullopt, row.Text(col::kArithmetic));
}

inline Work WorkOf(const ResultRow& row) {
  Work work{ParsePhase(row.Text(col::kPhase))};
  for (const Key& key : Keys()) {
    if (key.count != nullptr) work.*key.count = row.Count(key.column);
    if (key.rate != nullptr) work.*key.rate = row.Number(key.column).value_or(0);
  }
  return work;
}

// Groups the items for which `key_of` gives equal keys, in the order of their first items.
template <typename Item, typename KeyOf>
std::vector<std::vector<Item>> GroupBy(const std::vector<Item>& items, const KeyOf& key_of) {
  std::vector<std::vector<Item>> groups;
  absl::flat_hash_map<std::invoke_result_t<KeyOf, const Item&>, size_t> indices;
  for (const Item& item : items) {
    const auto [found, is_new] = indices.emplace(key_of(item), groups.size());
    if (is_new) groups.emplace_back();
    groups[found->second].push_back(item);
  }
  return groups;
}

inline std::vector<Rows> GroupRows(const Rows& rows, const Columns& columns) {
  return GroupBy(rows, [&](const ResultRow& row) { return row.Select(columns); });
}

}  // namespace ridgeline
