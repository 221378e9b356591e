#pragma once

#include <string>
#include <vector>

namespace ridgeline {

enum class ColumnType { kText, kInteger, kReal };

// What a column describes. Each but the last has a small table of its distinct values.
enum class Of { kSweep, kPlace, kCase, kResult };

struct ColumnTraits {
  Of of = Of::kResult;  // Those of kCase tell cases apart.
  std::string_view unit;
  std::string_view heading;  // In a narrow table, if not its name.
  std::string_view title;    // On an axis, if not its name in words.
  bool tells_repeats_apart = false;
  size_t since = 1;  // The version of the schema that adds it, and so the whole of most migrations.
};

// A column of the `results` view. It passes for its name, since users and derived tables name
// columns by text. Only measure/columns.h makes any, and they live as long as the program.
class Column : public ColumnTraits {
 public:
  Column(ColumnType type, const char* name, std::string_view meaning, const ColumnTraits& traits);
  Column(const Column&) = delete;

  // NOLINTBEGIN(google-explicit-constructor)
  operator const std::string&() const { return name; }
  operator std::string_view() const { return name; }
  // NOLINTEND(google-explicit-constructor)
  bool operator==(std::string_view other) const { return name == other; }
  friend void AbslStringify(auto& sink, const Column& column) { sink.Append(column.name); }

  bool is_numeric() const { return type != ColumnType::kText; }

  const ColumnType type;
  const std::string name;
  const std::string_view meaning;
  const size_t index;  // In the view.
};

template <ColumnType Type>
struct TypedColumn : Column {
  TypedColumn(const char* name, std::string_view meaning, const ColumnTraits& traits = {})
      : Column(Type, name, meaning, traits) {}
};

using Columns = std::vector<std::string>;

// In the view's order.
const std::vector<const Column*>& ResultColumns();
Columns ColumnNames();
Columns ColumnNames(Of of);

// Null if the view has no such column.
const Column* FindColumn(std::string_view name);

}  // namespace ridgeline
