#include "common/text/text.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_format.h>
#include <absl/strings/str_split.h>

#include <algorithm>
#include <array>
#include <bit>
#include <clocale>
#include <cmath>
#include <cwchar>

namespace ridgeline {
namespace {

constexpr std::string_view kReplacement = "\uFFFD";

struct Character {
  char32_t code = 0;
  size_t bytes = 1;
  bool valid = false;
};

Character FirstCharacter(std::string_view text) {
  const auto lead = static_cast<unsigned char>(text.front());
  const size_t bytes = std::countl_one(lead);
  if (bytes == 0) return {lead, 1, true};
  if (bytes == 1 || bytes > 4 || bytes > text.size()) return {};
  char32_t code = lead & (0x7F >> bytes);
  for (const unsigned char next : text.substr(1, bytes - 1)) {
    if ((next & 0xC0) != 0x80) return {};
    code = code << 6 | (next & 0x3F);
  }
  constexpr std::array<char32_t, 5> kSmallest = {0, 0, 0x80, 0x800, 0x10000};
  const bool surrogate = code >= 0xD800 && code < 0xE000;
  if (code < kSmallest[bytes] || code > 0x10FFFF || surrogate) return {};
  return {code, bytes, true};
}

// Calls visit(character, its bytes) for each character.
template <typename Visit>
void ForEachCharacter(std::string_view text, const Visit& visit) {
  while (!text.empty()) {
    const Character character = FirstCharacter(text);
    visit(character, text.substr(0, character.bytes));
    text.remove_prefix(character.bytes);
  }
}

size_t WidthOf(char32_t code) {
  if (code < 0x300) return 1;
  static const auto utf8 = newlocale(LC_CTYPE_MASK, "C.UTF-8", nullptr);
  const auto previous = uselocale(utf8);
  const int columns = wcwidth(static_cast<wchar_t>(code));
  uselocale(previous);
  return columns < 0 ? 1 : columns;
}

}  // namespace

size_t ValidUtf8Length(std::string_view text) {
  size_t length = 0;
  while (length < text.size()) {
    const Character character = FirstCharacter(text.substr(length));
    if (!character.valid) break;
    length += character.bytes;
  }
  return length;
}

std::string ValidUtf8(std::string_view text) {
  std::string valid;
  ForEachCharacter(text, [&](const Character& character, std::string_view bytes) {
    valid += character.valid ? bytes : kReplacement;
  });
  return valid;
}

std::string Printable(std::string_view text) {
  if (std::ranges::all_of(text, [](char c) { return c >= ' ' && c <= '~'; }))
    return std::string(text);
  std::string printable;
  ForEachCharacter(text, [&](const Character& character, std::string_view bytes) {
    const uint32_t code = character.code;
    const bool reorders = (code >= 0x202A && code <= 0x202E) || (code >= 0x2066 && code <= 0x2069);
    if (!character.valid) {
      printable += kReplacement;
    } else if (code < 0x20 || (code >= 0x7F && code < 0xA0)) {
      absl::StrAppendFormat(&printable, "\\x%02x", code);
    } else if (reorders) {
      absl::StrAppendFormat(&printable, "\\u%04x", code);
    } else {
      printable += bytes;
    }
  });
  return printable;
}

size_t DisplayWidth(std::string_view text) {
  size_t width = 0;
  ForEachCharacter(text, [&](const Character& c, std::string_view) { width += WidthOf(c.code); });
  return width;
}

std::string Shortened(std::string_view text, size_t width) {
  if (DisplayWidth(text) <= width) return std::string(text);
  std::string kept;
  size_t used = 0;
  ForEachCharacter(text, [&](const Character& character, std::string_view bytes) {
    used += WidthOf(character.code);
    if (used < width) kept += bytes;
  });
  return kept + "…";
}

std::string Wrapped(std::string_view text, std::string_view indent, size_t width) {
  std::string lines;
  std::string line;
  for (const std::string_view word : absl::StrSplit(text, ' ', absl::SkipEmpty())) {
    if (!line.empty() && indent.size() + DisplayWidth(line) + 1 + DisplayWidth(word) > width) {
      absl::StrAppend(&lines, indent, line, "\n");
      line.clear();
    }
    absl::StrAppend(&line, line.empty() ? "" : " ", Shortened(word, 4 * width));
  }
  return absl::StrCat(lines, indent, line, "\n");
}

std::string Counted(int64_t count, std::string_view noun) {
  return absl::StrCat(count, " ", noun, count == 1 ? "" : "s");
}

std::string ThreeDigits(double value) {
  if (value == 0 || !std::isfinite(value)) return absl::StrCat(value);
  // The factor keeps a value that rounds up to a power of ten from gaining a digit.
  const int whole_digits = static_cast<int>(std::floor(std::log10(std::abs(value) * 1.0005))) + 1;
  return absl::StrFormat("%.*f", std::max(0, 3 - whole_digits), value);
}

std::string Percent(double fraction) { return absl::StrFormat("%.0f%%", 100 * fraction); }

std::string Times(double factor) {
  return absl::StrFormat("%.*f×", factor < 10 ? 2 : factor < 100 ? 1 : 0, factor);
}

std::string RoughlyTimes(double factor) {
  return absl::StrFormat("%.*f×", factor < 10 ? 1 : 0, factor);
}

std::string HumanBytes(double bytes) {
  if (bytes < 1000) return absl::StrFormat("%.0f B", bytes);
  for (const char* unit : {" kB", " MB", " GB"}) {
    bytes /= 1000;
    if (bytes < 999.5) return ThreeDigits(bytes) + unit;
  }
  return ThreeDigits(bytes / 1000) + " TB";
}

std::string HumanLatency(double seconds) {
  for (const char* unit : {" s", " ms", " µs"}) {
    if (seconds >= 0.9995) return ThreeDigits(seconds) + unit;
    seconds *= 1000;
  }
  return ThreeDigits(seconds) + " ns";
}

std::string HumanDuration(double seconds) {
  const int64_t whole = std::llround(seconds);
  if (whole < 60) return absl::StrCat(whole, " s");
  if (whole < 3600) return absl::StrCat(whole / 60, " min ", whole % 60, " s");
  return absl::StrCat(whole / 3600, " h ", whole / 60 % 60, " min");
}

}  // namespace ridgeline
