#include "common/rpc/token.h"

#include <absl/strings/ascii.h>
#include <absl/strings/escaping.h>
#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_split.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <fstream>
#include <vector>

#include "common/system/paths.h"
#include "common/system/status.h"

namespace ridgeline {
namespace {

constexpr std::string_view kPrefix = "rl1";

// A certificate starts with its own length, which shows a token that was cut short.
bool IsWholeCertificate(const std::string& der) {
  const auto byte = [&](size_t i) {
    return static_cast<size_t>(static_cast<unsigned char>(der[i]));
  };
  if (der.size() < 4 || byte(0) != 0x30) return false;
  if (byte(1) == 0x81) return der.size() == 3 + byte(2);
  return byte(1) == 0x82 && der.size() == 4 + (byte(2) << 8 | byte(3));
}

absl::StatusOr<std::string> ReadTokenFile(const std::string& file) {
  std::string text(16 << 10, '\0');
  std::ifstream in(ExpandHome(file), std::ios::binary);
  if (in.is_open() && !in.read(text.data(), std::ssize(text)).bad())
    return text.substr(0, in.gcount());
  if (file.starts_with(absl::StrCat(kPrefix, "."))) {
    return absl::InvalidArgumentError(
        "--token-file takes the name of a file; put the token in one, or in RIDGELINE_TOKEN");
  }
  return absl::InvalidArgumentError(
      absl::StrCat("cannot read --token-file ", file, ": ", std::strerror(errno)));
}

}  // namespace

std::string TokenText(const AccessToken& token) {
  return absl::StrCat(kPrefix, ".", token.secret, token.own_authority ? ".own." : ".given.",
                      absl::WebSafeBase64Escape(token.authority));
}

absl::StatusOr<AccessToken> ParseToken(std::string_view text) {
  // Mail and terminals break long lines, and editors add byte order marks.
  std::string compact(text.substr(text.starts_with("\xEF\xBB\xBF") ? 3 : 0));
  std::erase_if(compact, absl::ascii_isspace);
  const std::vector<std::string> parts = absl::StrSplit(compact, '.');
  AccessToken token;
  if (parts.size() != 4 || parts[0] != kPrefix || parts[1].empty() ||
      !std::ranges::all_of(parts[1], absl::ascii_isxdigit) ||
      (parts[2] != "own" && parts[2] != "given") ||
      !absl::WebSafeBase64Unescape(parts[3], &token.authority) ||
      !IsWholeCertificate(token.authority)) {
    return absl::InvalidArgumentError(
        "that is not a whole token; copy all that `coordinator token create` prints");
  }
  token.secret = parts[1];
  token.own_authority = parts[2] == "own";
  return token;
}

absl::StatusOr<std::optional<AccessToken>> LoadToken(const std::string& file) {
  std::optional<std::string> text = Env("RIDGELINE_TOKEN");
  if (!file.empty()) {
    ASSIGN_OR_RETURN(text, ReadTokenFile(file));
  }
  if (!text) return std::nullopt;
  absl::StatusOr<AccessToken> token = ParseToken(*text);
  if (!token.ok()) return WithContext(token.status(), file.empty() ? "RIDGELINE_TOKEN" : file);
  return *std::move(token);
}

std::string AuthorizationOf(const AccessToken& token) {
  return absl::StrCat("Bearer ", kPrefix, ".", token.secret);
}

std::string SecretIn(std::string_view authorization) {
  constexpr std::string_view kScheme = "Bearer ";
  if (!absl::StartsWithIgnoreCase(authorization, kScheme)) return "";
  const std::vector<std::string_view> parts = absl::StrSplit(
      absl::StripAsciiWhitespace(authorization.substr(kScheme.size())), absl::MaxSplits('.', 2));
  return parts.size() >= 2 && parts[0] == kPrefix ? std::string(parts[1]) : "";
}

}  // namespace ridgeline
