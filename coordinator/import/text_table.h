#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

namespace ridgeline {

// Named values as text. Its getters throw LineError.
struct Fields {
  int64_t line = 0;
  std::map<std::string, std::string> values;  // Trimmed, and never empty.
  char decimal_mark = '.';                    // 0 if the file leaves it open.
  bool favours_point = false;  // It does, but has commas between its cells and none in a number.

  bool Has(const std::string& name) const { return values.contains(name); }
  // Empty if it is absent.
  std::string Text(const std::string& name) const;
  double Positive(const std::string& name) const;
  double Amount(const std::string& name) const;  // It may be 0.
  int64_t Whole(const std::string& name, int64_t least) const;
  // As results store it. One with no zone is in UTC.
  std::string Time(const std::string& name) const;
};

struct TextTable {
  std::vector<Fields> rows;
  // Lines of headings: those that were read, and those of other kinds.
  std::set<int64_t> headers;
  std::set<int64_t> passed_over;
};

// The rows under the first line that has all the `required` headings, as a spreadsheet or Markdown
// may have left them: with commas, semicolons, tabs or bars between cells, any letter case, and
// titles or empty rows around. Headings come out as in "batch_size". Nothing if no line has them.
// Later tables are read too if they have those headings, and else passed over, as is one that has
// the heading `unless`.
std::optional<TextTable> FindTable(std::string_view text, const std::vector<std::string>& required,
                                   const std::string& unless = "");

using Headings = std::vector<std::string>;

// The same, for the tables whose headings pass a test.
std::optional<TextTable> FindTable(std::string_view text,
                                   const std::function<bool(const Headings&)>& is_wanted);

}  // namespace ridgeline
