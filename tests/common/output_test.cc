#include <gmock/gmock.h>

#include <nlohmann/json.hpp>
#include <sstream>

#include "common/text/row_writer.h"
#include "common/text/text.h"

namespace ridgeline {
namespace {

std::string Written(Format format, const std::vector<std::vector<Cell>>& rows) {
  std::ostringstream out;
  const auto writer = RowWriter::Create(format, {"a_b", "c"}, out);
  for (const std::vector<Cell>& row : rows) writer->Write(row);
  writer->Finish();
  return out.str();
}

TEST(RowWriterTest, JsonKeepsEverything) {
  const std::string text = "\"quoted\" \\ \x1b[31m\n山";
  const auto rows = nlohmann::json::parse(
      Written(Format::kJson, {{text, 0.1 + 0.2}, {Cell(), int64_t{515'688'628'224}}}));
  EXPECT_EQ(rows[0]["a_b"], text);
  EXPECT_EQ(rows[0]["c"], 0.1 + 0.2);
  EXPECT_TRUE(rows[1]["a_b"].is_null());
  EXPECT_EQ(rows[1]["c"], 515'688'628'224);
  EXPECT_EQ(Written(Format::kJson, {}), "[]\n");
}

TEST(RowWriterTest, CsvHasNoFormulas) {
  EXPECT_EQ(Written(Format::kCsv, {{"=1+1", -1.5}, {"a,\"b\"", Cell()}, {" @x", "\t=y"}}),
            "a_b,c\n'=1+1,-1.5\n\"a,\"\"b\"\"\",\n' @x,\\x09=y\n");
}

TEST(RowWriterTest, MarkdownHasNoMarkup) {
  EXPECT_EQ(Written(Format::kMarkdown, {{"<script>|_x_", 0.123456789}}),
            "| a_b | c |\n| --- | --- |\n| \\<script\\>\\|\\_x\\_ | 0.123457 |\n");
}

TEST(RowWriterTest, LatexHasNoCommandsAndNoExponents) {
  EXPECT_EQ(Written(Format::kLatex, {{"\\input{x} 5% & $a_b$", 12345.6}, {"[2pt]--", Cell()}}),
            "% Needs \\usepackage{booktabs}\n\\begin{tabular}{lr}\n\\toprule\nA B & C \\\\\n"
            "\\midrule\n\\textbackslash{}input\\{x\\} 5\\% \\& \\$a\\_b\\$ & 12346 \\\\\n"
            "{[}2pt]-{}-{} &  \\\\\n\\bottomrule\n\\end{tabular}\n");
}

TEST(RowWriterTest, TableAlignsWideCharactersAndShowsEscapes) {
  EXPECT_EQ(
      Written(Format::kTable, {{"山山山", int64_t{7}}, {"\x1b", int64_t{100}}, {"x", Cell()}}),
      "a_b       c\n山山山    7\n\\x1b    100\nx         -\n");
}

TEST(TextTest, RoundsToThreeDigits) {
  EXPECT_EQ(HumanLatency(0.04612), "46.1 ms");
  EXPECT_EQ(HumanLatency(0.99996), "1.00 s");
  EXPECT_EQ(HumanLatency(2.5e-7), "250 ns");
  EXPECT_EQ(HumanBytes(548'105'171), "548 MB");
  EXPECT_EQ(ThreeDigits(99.97), "100");
  EXPECT_EQ(ThreeDigits(12345.6), "12346");
}

TEST(TextTest, RepairsInvalidUtf8) {
  EXPECT_EQ(ValidUtf8("caf\xE9 é \xC0\xAF \xED\xA0\x80"), "caf� é �� ���");
  EXPECT_EQ(Shortened("abcdef", 4), "abc…");
  EXPECT_EQ(Wrapped("one two three", "> ", 9), "> one two\n> three\n");
}

}  // namespace
}  // namespace ridgeline
