#include "common/text/decoding.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_replace.h>
#include <absl/strings/strip.h>

#include <algorithm>

#include "common/text/text.h"

namespace ridgeline {
namespace {

void AppendUtf8(char32_t code, std::string& text) {
  if (code < 0x80) {
    text += static_cast<char>(code);
    return;
  }
  int following = code < 0x800 ? 1 : code < 0x10000 ? 2 : 3;
  text += static_cast<char>((0xFF80 >> following) | (code >> (6 * following)));
  while (following-- > 0) text += static_cast<char>(0x80 | ((code >> (6 * following)) & 0x3F));
}

// A lone surrogate or an odd last byte comes out as invalid UTF-8, for the caller to place.
std::string FromUtf16(std::string_view bytes, bool big_endian) {
  const auto unit = [&](size_t at) -> char32_t {
    return static_cast<unsigned char>(bytes[at + (big_endian ? 0 : 1)]) << 8 |
           static_cast<unsigned char>(bytes[at + (big_endian ? 1 : 0)]);
  };
  std::string text;
  for (size_t at = 0; at + 1 < bytes.size(); at += 2) {
    char32_t code = unit(at);
    if (code >> 10 == 0x36 && at + 3 < bytes.size() && unit(at + 2) >> 10 == 0x37) {
      at += 2;
      code = 0x10000 + ((code & 0x3FF) << 10) + (unit(at) & 0x3FF);
    }
    AppendUtf8(code, text);
  }
  if (bytes.size() % 2 != 0) text += '\xFF';
  return text;
}

}  // namespace

absl::StatusOr<std::string> DecodeText(std::string_view bytes, const std::string& name) {
  // Without a mark, UTF-16 shows in the zero half of its first character.
  const bool big_endian = bytes.starts_with("\xFE\xFF") || (bytes.size() > 1 && bytes[0] == 0);
  const bool little_endian = bytes.starts_with("\xFF\xFE") || (bytes.size() > 1 && bytes[1] == 0);
  std::string text =
      big_endian || little_endian ? FromUtf16(bytes, big_endian) : std::string(bytes);
  // Text pasted from a web page has no-break spaces, which YAML would take for letters.
  text = absl::StrReplaceAll(absl::StripPrefix(text, "\uFEFF"),
                             {{"\r\n", "\n"}, {"\r", "\n"}, {"\u00A0", " "}});

  const size_t good = std::min(ValidUtf8Length(text), text.find('\0'));
  if (good == text.size()) return text;
  const int64_t line = 1 + std::ranges::count(std::string_view(text).substr(0, good), '\n');
  return absl::InvalidArgumentError(
      absl::StrCat(name, ":", line, ": this is not UTF-8 or UTF-16 text; save the file as UTF-8"));
}

}  // namespace ridgeline
