#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

namespace ridgeline {

// The length of the longest prefix that is valid UTF-8.
size_t ValidUtf8Length(std::string_view text);

// With U+FFFD for each byte that is not UTF-8, as Protobuf's strings require.
std::string ValidUtf8(std::string_view text);

// Safe on one line of a terminal: control characters become escapes such as \x1b.
std::string Printable(std::string_view text);

// The terminal columns that printable text takes.
size_t DisplayWidth(std::string_view text);

// Cuts printable text to `width` columns, ending in "…" if anything was cut.
std::string Shortened(std::string_view text, size_t width);

// Breaks printable text at spaces into lines of at most `width` columns. Each starts with `indent`
// and ends in a newline. A longer word gets a line of its own, and is cut at four times the width.
std::string Wrapped(std::string_view text, std::string_view indent = "", size_t width = 100);

// "1 case", "2 cases".
std::string Counted(int64_t count, std::string_view noun);

// Three significant digits, without an exponent: "0.0123", "12.3", "12345".
std::string ThreeDigits(double value);
// "72%", for 0.72.
std::string Percent(double fraction);
// "1.25×"
std::string Times(double factor);
// "1.3×", for an estimate.
std::string RoughlyTimes(double factor);
// "548 MB", in powers of 1000.
std::string HumanBytes(double bytes);
// "46.1 ms".
std::string HumanLatency(double seconds);
// "45 s", "3 min 20 s", "2 h 5 min".
std::string HumanDuration(double seconds);

}  // namespace ridgeline
