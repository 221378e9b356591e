#pragma once

#include <array>
#include <cstdint>
#include <iosfwd>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

namespace ridgeline {

// Only derived rows have one. It is no plain bool, so that nothing converts to it.
enum class Truth : bool { kFalse, kTrue };

// NULL, or a value.
using Cell = std::variant<std::monostate, int64_t, double, std::string, Truth>;

template <typename T>
Cell CellOf(const std::optional<T>& value) {
  return value ? Cell(*value) : Cell();
}
inline Cell TextOrNull(const std::string& text) { return text.empty() ? Cell() : Cell(text); }
inline Cell CountOrNull(int64_t count) { return count > 0 ? Cell(count) : Cell(); }

// Text as it is, and a number with all its digits. NULL is empty.
std::string ExactText(const Cell& cell);
std::string JsonText(const Cell& cell);
std::string MarkdownText(const Cell& cell);

enum class Format { kTable, kJson, kCsv, kMarkdown, kLatex };
inline constexpr std::array<std::string_view, 5> kFormatNames = {"table", "json", "csv", "markdown",
                                                                 "latex"};

// Prints rows in one format, in which text always stays text: a spreadsheet finds no formula in it,
// a terminal no escape, and Markdown and LaTeX no markup. JSON and CSV keep every digit. Only the
// table format holds rows back, to align some thousands at a time.
class RowWriter {
 public:
  // `out` must outlive the writer.
  static std::unique_ptr<RowWriter> Create(Format format, std::vector<std::string> columns,
                                           std::ostream& out);
  virtual ~RowWriter() = default;

  // Takes a cell for each column.
  virtual void Write(const std::vector<Cell>& row) = 0;
  virtual void Finish() {}
};

// Lays out a table for a terminal, leaving out columns that are empty in every row. A column in
// which every cell starts like a number is aligned to the right. Very long cells are cut.
std::string AlignedTable(const std::vector<std::string>& headings,
                         const std::vector<std::vector<std::string>>& rows,
                         std::string_view indent = "");

}  // namespace ridgeline
