#include "common/text/row_writer.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_format.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_replace.h>

#include <algorithm>
#include <charconv>
#include <cmath>
#include <ostream>
#include <utility>

#include "common/text/text.h"
#include "common/text/titles.h"

namespace ridgeline {
namespace {

std::string ReadableText(const Cell& cell) {
  if (const auto* real = std::get_if<double>(&cell)) return absl::StrFormat("%.6g", *real);
  return ExactText(cell);
}

std::string CsvText(const Cell& cell) {
  std::string text = Printable(ExactText(cell));
  if (!std::holds_alternative<std::string>(cell)) return text;
  const size_t start = text.find_first_not_of(' ');
  if (start != std::string::npos && text.find_first_of("=+-@") == start) text.insert(0, "'");
  if (text.find_first_of(",;\"") == std::string::npos) return text;
  return '"' + absl::StrReplaceAll(text, {{"\"", "\"\""}}) + '"';
}

// It holds in any font encoding. Braces keep a bracket or a star from being read as part of the
// line break before it, and dashes, quotes and commas from joining into one sign.
std::string LatexText(const Cell& cell) {
  if (const auto* real = std::get_if<double>(&cell))
    return (*real < 0 ? "$-$" : "") + ThreeDigits(std::abs(*real));
  // clang-format off
  return absl::StrReplaceAll(Printable(ExactText(cell)), {
      {"\\", "\\textbackslash{}"}, {"{", "\\{"}, {"}", "\\}"}, {"$", "\\$"}, {"&", "\\&"},
      {"#", "\\#"}, {"%", "\\%"}, {"_", "\\_"}, {"^", "\\textasciicircum{}"},
      {"~", "\\textasciitilde{}"}, {"<", "\\textless{}"}, {">", "\\textgreater{}"},
      {"|", "\\textbar{}"}, {"\"", "\\texttt{\\char34}"}, {"`", "\\textasciigrave{}"},
      {"'", "\\textquotesingle{}"}, {"[", "{[}"}, {"*", "{*}"}, {"--", "-{}-{}"}, {",,", ",{},{}"}});
  // clang-format on
}

std::vector<std::string> Texts(const std::vector<Cell>& row, std::string (*text_of)(const Cell&)) {
  std::vector<std::string> texts(row.size());
  std::ranges::transform(row, texts.begin(), text_of);
  return texts;
}

class JsonWriter : public RowWriter {
 public:
  JsonWriter(const std::vector<Cell>& columns, std::ostream& out)
      : keys_(Texts(columns, JsonText)), out_(out) {}

  void Write(const std::vector<Cell>& row) override {
    out_ << (std::exchange(empty_, false) ? "[\n  {" : ",\n  {");
    for (size_t i = 0; i < row.size(); ++i) {
      out_ << (i == 0 ? "" : ", ") << keys_[i] << ": " << JsonText(row[i]);
    }
    out_ << '}';
  }
  void Finish() override { out_ << (empty_ ? "[]\n" : "\n]\n"); }

 private:
  std::vector<std::string> keys_;
  std::ostream& out_;
  bool empty_ = true;
};

class CsvWriter : public RowWriter {
 public:
  explicit CsvWriter(std::ostream& out) : out_(out) {}
  void Write(const std::vector<Cell>& row) override {
    out_ << absl::StrJoin(Texts(row, CsvText), ",") << '\n';
  }

 private:
  std::ostream& out_;
};

class MarkdownWriter : public RowWriter {
 public:
  explicit MarkdownWriter(std::ostream& out) : out_(out) {}
  void Write(const std::vector<Cell>& row) override {
    out_ << "| " << absl::StrJoin(Texts(row, MarkdownText), " | ") << " |\n";
  }

 private:
  std::ostream& out_;
};

// A booktabs table. The first row decides which columns are of text, and so are set to the left.
class LatexWriter : public RowWriter {
 public:
  LatexWriter(std::vector<Cell> header, std::ostream& out)
      : header_(std::move(header)), out_(out) {}

  void Write(const std::vector<Cell>& row) override {
    BeginOnce(row);
    WriteLine(row);
  }
  void Finish() override {
    BeginOnce(header_);
    out_ << "\\bottomrule\n\\end{tabular}\n";
  }

 private:
  void BeginOnce(const std::vector<Cell>& first) {
    if (std::exchange(begun_, true)) return;
    out_ << "% Needs \\usepackage{booktabs}\n\\begin{tabular}{";
    for (const Cell& cell : first) out_ << (std::holds_alternative<std::string>(cell) ? 'l' : 'r');
    out_ << "}\n\\toprule\n";
    WriteLine(header_);
    out_ << "\\midrule\n";
  }
  // Booktabs would take a parenthesis after a rule for an option.
  void WriteLine(const std::vector<Cell>& row) {
    const std::string line = absl::StrJoin(Texts(row, LatexText), " & ");
    out_ << (line.starts_with('(') ? "{}" : "") << line << " \\\\\n";
  }

  std::vector<Cell> header_;
  std::ostream& out_;
  bool begun_ = false;
};

// The start of a text that is too long for any terminal.
std::string TableText(std::string_view text) {
  constexpr size_t kWidest = 400;
  return Shortened(Printable(text.substr(0, 8 * kWidest)), kWidest);
}

class TableWriter : public RowWriter {
 public:
  TableWriter(std::vector<std::string> columns, std::ostream& out)
      : columns_(std::move(columns)), out_(out) {}

  void Write(const std::vector<Cell>& row) override {
    constexpr size_t kMostCells = 200'000;
    if (rows_.size() * row.size() >= kMostCells) {
      Finish();
      out_ << '\n';
    }
    rows_.push_back(Texts(row, [](const Cell& cell) { return TableText(ReadableText(cell)); }));
    std::ranges::replace(rows_.back(), "", "-");
  }
  void Finish() override { out_ << AlignedTable(columns_, std::exchange(rows_, {})); }

 private:
  std::vector<std::string> columns_;
  std::vector<std::vector<std::string>> rows_;
  std::ostream& out_;
};

bool StartsLikeNumber(std::string_view text) {
  return text.empty() || absl::ascii_isdigit(text[0]) || text[0] == '-' || text.starts_with("±");
}

}  // namespace

std::string ExactText(const Cell& cell) {
  if (const auto* text = std::get_if<std::string>(&cell)) return *text;
  if (const auto* integer = std::get_if<int64_t>(&cell)) return std::to_string(*integer);
  if (const auto* truth = std::get_if<Truth>(&cell))
    return *truth == Truth::kTrue ? "true" : "false";
  if (cell.index() == 0) return "";
  std::array<char, 32> digits{};
  return {digits.data(), std::to_chars(digits.begin(), digits.end(), std::get<double>(cell)).ptr};
}

std::string MarkdownText(const Cell& cell) {
  const std::string text = Printable(ReadableText(cell));
  std::string escaped;
  for (size_t i = 0; i < text.size(); ++i) {
    const bool inside_word = i > 0 && i + 1 < text.size() && absl::ascii_isalnum(text[i - 1]) &&
                             absl::ascii_isalnum(text[i + 1]);
    const bool markup = std::string_view("\\|`*[]<>&~$").find(text[i]) != std::string_view::npos;
    if (markup || (text[i] == '_' && !inside_word)) escaped += '\\';
    escaped += text[i];
  }
  return escaped;
}

std::string JsonText(const Cell& cell) {
  const auto* real = std::get_if<double>(&cell);
  if (cell.index() == 0 || (real != nullptr && !std::isfinite(*real))) return "null";
  const auto* text = std::get_if<std::string>(&cell);
  if (text == nullptr) return ExactText(cell);
  std::string quoted = "\"";
  for (const char c : ValidUtf8(*text)) {
    if (c == '"' || c == '\\') quoted += '\\';
    quoted += absl::ascii_iscntrl(c) ? absl::StrFormat("\\u%04x", c) : std::string(1, c);
  }
  return quoted + '"';
}

std::unique_ptr<RowWriter> RowWriter::Create(Format format, std::vector<std::string> columns,
                                             std::ostream& out) {
  if (format == Format::kTable) return std::make_unique<TableWriter>(std::move(columns), out);
  if (format == Format::kLatex) std::ranges::transform(columns, columns.begin(), TitleOf);
  const std::vector<Cell> header(columns.begin(), columns.end());
  if (format == Format::kJson) return std::make_unique<JsonWriter>(header, out);
  if (format == Format::kLatex) return std::make_unique<LatexWriter>(header, out);
  std::unique_ptr<RowWriter> writer = std::make_unique<CsvWriter>(out);
  if (format == Format::kMarkdown) writer = std::make_unique<MarkdownWriter>(out);
  writer->Write(header);
  if (format == Format::kMarkdown) writer->Write(std::vector<Cell>(header.size(), "---"));
  return writer;
}

std::string AlignedTable(const std::vector<std::string>& headings,
                         const std::vector<std::vector<std::string>>& rows,
                         std::string_view indent) {
  if (rows.empty()) return "";
  std::vector<std::string> lines(rows.size() + 1, std::string(indent));
  for (size_t column = 0; column < headings.size(); ++column) {
    if (std::ranges::all_of(rows, [&](const auto& row) { return row[column].empty(); })) continue;
    std::vector<std::string> cells = {TableText(headings[column])};
    size_t width = DisplayWidth(cells.front());
    bool right = true;
    for (const std::vector<std::string>& row : rows) {
      cells.push_back(TableText(row[column]));
      width = std::max(width, DisplayWidth(cells.back()));
      right = right && StartsLikeNumber(cells.back());
    }
    for (size_t line = 0; line < lines.size(); ++line) {
      const std::string padding(width - DisplayWidth(cells[line]), ' ');
      absl::StrAppend(&lines[line], right ? padding : "", cells[line], right ? "" : padding, "  ");
    }
  }
  for (std::string& line : lines) absl::StripTrailingAsciiWhitespace(&line);
  return absl::StrJoin(lines, "\n") + "\n";
}

}  // namespace ridgeline
