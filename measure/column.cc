#include "measure/column.h"

#include <algorithm>

#include "measure/columns.h"

namespace ridgeline {

static std::vector<const Column*>& Declared() {
  static std::vector<const Column*> columns;
  return columns;
}

Column::Column(ColumnType type, const char* name, std::string_view meaning,
               const ColumnTraits& traits)
    : ColumnTraits(traits), type(type), name(name), meaning(meaning), index(Declared().size()) {
  Declared().push_back(this);
}

const std::vector<const Column*>& ResultColumns() { return Declared(); }

Columns ColumnNames() {
  Columns names;
  for (const Column* column : Declared()) names.push_back(column->name);
  return names;
}

Columns ColumnNames(Of of) {
  Columns names = ColumnNames();
  std::erase_if(names, [&](const std::string& name) { return FindColumn(name)->of != of; });
  return names;
}

const Column* FindColumn(std::string_view name) {
  const auto found = std::ranges::find(Declared(), name, &Column::name);
  return found != Declared().end() ? *found : nullptr;
}

}  // namespace ridgeline
