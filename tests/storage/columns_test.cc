#include <gmock/gmock.h>

#include <filesystem>
#include <fstream>
#include <regex>

#include "measure/columns.h"
#include "model/error.h"

namespace ridgeline {
namespace {

std::string TextOfFile(const std::filesystem::path& file) {
  return Concat(std::ifstream(file).rdbuf());
}

TEST(ColumnsTest, TheManualHasEachInOrderWithItsMeaning) {
  const std::regex markup(R"(\]\([^)]*\)|[\[`])");
  const std::string page = TextOfFile(RIDGELINE_SOURCE_DIR "/docs/results.md");
  std::istringstream lines(page.substr(0, page.find("\n## ")));
  std::vector<std::string> rows;
  for (std::string line; std::getline(lines, line);) {
    if (line.starts_with("| `")) rows.push_back(std::regex_replace(line, markup, ""));
  }
  ASSERT_EQ(rows.size(), ResultColumns().size());
  for (const Column* column : ResultColumns())
    EXPECT_THAT(rows[column->index],
                ::testing::StartsWith(Concat("| ", column->name, " | ", column->meaning)));
}

TEST(ColumnsTest, ANewOneComesLast) {
  EXPECT_TRUE(std::ranges::is_sorted(ResultColumns(), {}, &Column::since));
}

}  // namespace

}  // namespace ridgeline
