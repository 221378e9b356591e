#include "common/text/secrets.h"

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/str_replace.h>
#include <absl/strings/str_split.h>

#include <algorithm>
#include <nlohmann/json.hpp>
#include <regex>
#include <set>

namespace ridgeline {
namespace {

constexpr const char* kMask = "[hidden]";

bool IsInWord(char c) { return absl::ascii_isalnum(c) || absl::StrContains("-_.+/=", c); }

// As OpenAI's and Hugging Face's have.
bool HasAKeysForm(std::string_view piece) {
  return (piece.starts_with("sk-") && piece.size() >= 16) ||
         (piece.starts_with("hf_") && piece.size() >= 30 && piece.rfind('_') == 2);
}

std::string_view PasswordInUrl(std::string_view piece) {
  const size_t scheme = piece.find("://");
  if (scheme == std::string_view::npos) return {};
  const std::string_view rest = piece.substr(scheme + 3);
  const size_t at = rest.substr(0, rest.find('/')).rfind('@');
  return rest.substr(0, at == std::string_view::npos ? 0 : at);
}

// A placeholder, a shell's variable or command, the start of an object, or the mask itself.
bool StandsForOne(std::string_view value) {
  static const std::regex forms(R"(\{[a-z_]*\}?,?|\$\{?[A-Z_][A-Z0-9_]*\}?|\$\(.*)");
  return value == kMask ||
         (value.size() < 1000 && std::regex_match(value.begin(), value.end(), forms));
}

// Reads a command piece by piece, since a flag's value may be in the next word.
class SecretFinder {
 public:
  // Each is a part of `word`, and they are in order.
  std::vector<std::string_view> In(std::string_view word) {
    const bool is_quoted_value = next_ == Next::kValue && !word.starts_with('-');
    static const std::regex setting(R"([\w.-]+=\S*)");
    const bool is_one_setting = word.size() < 1000 &&
                                std::regex_match(word.begin(), word.end(), setting) &&
                                NamesASecret(word.substr(0, word.find('=')));
    std::vector<std::string_view> pieces = {word};
    if (!is_quoted_value && !is_one_setting)
      pieces = absl::StrSplit(word, absl::ByAnyChar(" \t\r\n\"';&"));
    std::vector<std::string_view> found;
    for (const std::string_view piece : pieces) {
      const std::string_view secret = piece.empty() ? piece : InPiece(piece);
      if (!secret.empty() && !StandsForOne(secret)) found.push_back(secret);
    }
    if (pieces.size() > 1 && next_ == Next::kFurtherKeys) next_ = Next::kAnything;
    return found;
  }

 private:
  enum class Next { kAnything, kValue, kFurtherKeys };

  std::string_view InPiece(std::string_view piece) {
    const Next expected = std::exchange(next_, Next::kAnything);
    const std::string_view before = std::exchange(last_, piece);
    const bool is_scheme =
        absl::EqualsIgnoreCase(piece, "bearer") ||
        (expected == Next::kValue && (piece == "Basic" || piece == "Token" || piece == "Digest"));
    if (is_scheme || (piece == ":" && NamesASecret(before))) {
      next_ = Next::kValue;
      return {};
    }
    constexpr size_t kLongestShortFlag = 7;
    const bool is_flag =
        piece.starts_with("--") || (piece.starts_with('-') && piece.size() <= kLongestShortFlag);
    if (expected != Next::kAnything && !is_flag) {
      if (takes_several_) next_ = Next::kFurtherKeys;
      return piece;
    }
    takes_several_ = piece == "--api-key" || piece == "--api_key";  // In vLLM.
    if (const std::string_view password = PasswordInUrl(piece); !password.empty()) return password;
    for (size_t equals = 0; (equals = piece.find('=')) != std::string_view::npos;) {
      const std::string_view name = piece.substr(0, equals);
      piece.remove_prefix(equals + 1);
      if (!NamesASecret(name.substr(name.rfind('?') + 1))) continue;
      if (piece.empty()) next_ = Next::kValue;
      return piece;
    }
    if ((piece.starts_with('-') && NamesASecret(piece)) ||
        (piece.ends_with(':') && IsJoinedName(piece.substr(0, piece.size() - 1))))
      next_ = Next::kValue;
    return HasAKeysForm(piece) ? piece : std::string_view();
  }

  // As in a header or in JSON. In a sentence, a plain "key:" is no such name.
  static bool IsJoinedName(std::string_view name) {
    return absl::EqualsIgnoreCase(name, "authorization") ||
           (name.find_first_of("-_") != std::string_view::npos && NamesASecret(name));
  }

  Next next_ = Next::kAnything;
  std::string_view last_;
  bool takes_several_ = false;
};

}  // namespace

bool NamesASecret(std::string_view name) {
  static const std::set<std::string> secret = {"key",  "apikey",      "keys",         "token",
                                               "hft",  "secret",      "password",     "passwd",
                                               "auth", "credentials", "authorization"};
  static const std::set<std::string> of_a_model = {"bos",  "eos",  "pad", "unk",
                                                   "stop", "mask", "per"};
  std::string spaced;
  for (size_t i = 0; i < name.size(); ++i) {
    if (i > 0 && absl::ascii_isupper(name[i]) && absl::ascii_islower(name[i - 1])) spaced += '_';
    spaced += absl::ascii_tolower(name[i]);
  }
  if (spaced.ends_with("password") || spaced.ends_with("secret")) return true;  // As PGPASSWORD.
  const std::vector<std::string> parts = absl::StrSplit(spaced, absl::ByAnyChar("-_."));
  return secret.contains(parts.back()) &&
         (parts.size() < 2 || !of_a_model.contains(parts[parts.size() - 2]));
}

std::vector<std::string> MaskSecrets(std::vector<std::string>& words) {
  const std::vector<std::string> given = words;
  SecretFinder finder;
  std::vector<std::string> secrets;
  for (size_t i = 0; i < given.size(); ++i) {
    const std::vector<std::string_view> found = finder.In(given[i]);
    for (auto secret = found.rbegin(); secret != found.rend(); ++secret) {
      words[i].replace(secret->data() - given[i].data(), secret->size(), kMask);
      // llama-server takes several keys with commas between.
      for (const std::string_view one : absl::StrSplit(*secret, ',')) secrets.emplace_back(one);
    }
  }
  return secrets;
}

std::string WithoutSecrets(std::string text, std::vector<std::string> secrets) {
  constexpr size_t kShortestSecret = 4;
  std::ranges::sort(secrets, std::greater(), &std::string::size);  // One may be a part of another.
  for (const std::string& secret : secrets) {
    if (secret.size() < kShortestSecret) continue;
    // A server may quote it in JSON, with or without escaped slashes.
    const std::string quoted = absl::StrReplaceAll(secret, {{"\\", "\\\\"}, {"\"", "\\\""}});
    const std::string slashed = absl::StrReplaceAll(quoted, {{"/", "\\/"}});
    absl::StrReplaceAll({{secret, kMask}, {quoted, kMask}, {slashed, kMask}}, &text);
  }
  return text;
}

std::string_view WholeWords(std::string_view text, size_t bytes) {
  if (text.size() <= bytes) return text;
  while (bytes > 0 && IsInWord(text[bytes])) --bytes;
  return text.substr(0, bytes);
}

std::vector<std::string> MaskDeclaration(std::string& declaration) {
  auto json = nlohmann::json::parse(declaration, nullptr, /*allow_exceptions=*/false);
  if (!json.is_object()) return {};
  std::vector<std::string> secrets;
  for (const auto& [key, value] : json.items()) {
    if (value.is_array() && std::ranges::all_of(value, &nlohmann::json::is_string)) {
      std::vector<std::string> words = value;
      std::ranges::move(MaskSecrets(words), std::back_inserter(secrets));
      value = words;
    }
    if (key != "env" || !value.is_object()) continue;
    for (const auto& [name, recorded] : value.items()) {
      if (!recorded.is_string()) continue;
      std::vector<std::string> words = {name + "=" + recorded.get<std::string>()};
      std::ranges::move(MaskSecrets(words), std::back_inserter(secrets));
      recorded = words[0].substr(words[0].find('=') + 1);
    }
  }
  if (!secrets.empty()) declaration = json.dump();
  return secrets;
}

std::string MaskedError(std::string error, const std::vector<std::string>& secrets) {
  std::vector<std::string> words = {WithoutSecrets(std::move(error), secrets)};
  MaskSecrets(words);
  return words[0];
}

}  // namespace ridgeline
