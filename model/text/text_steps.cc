#include "model/text/text_steps.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>
#include <utf8proc.h>

#include <array>
#include <map>
#include <memory>
#include <nlohmann/json.hpp>

#include "model/error.h"

namespace ridgeline {
namespace {

using Step = std::function<Words(Words, bool)>;

// Printable bytes stand for themselves; the others take the code points from 256 on, in order.
const std::array<std::string, 256>& ByteSpellings() {
  static const std::array<std::string, 256> spellings = [] {
    std::array<std::string, 256> table;
    int next_spare = 256;
    for (int byte = 0; byte < 256; ++byte) {
      const bool printable = (byte > 32 && byte < 127) || (byte > 160 && byte != 173);
      const int code = printable ? byte : next_spare++;
      if (code >= 128) table[byte] += static_cast<char>(0xC0 | (code >> 6));
      table[byte] += static_cast<char>(code >= 128 ? 0x80 | (code & 0x3F) : code);
    }
    return table;
  }();
  return spellings;
}

Step ForEachWord(const std::function<std::string(const std::string&)>& change) {
  return [change](Words words, bool) {
    for (std::string& word : words) word = change(word);
    return words;
  };
}

// Each match becomes a word, and so does each stretch between matches.
Step Isolating(const std::string& expression) {
  // PCRE2's \s would also match U+180E, which Unicode no longer counts as white space.
  const std::string exact =
      Replaced(Replaced(expression, R"(\s)", R"(\p{White_Space})"), R"(\S)", R"(\P{White_Space})");
  int code = 0;
  PCRE2_SIZE offset = 0;
  const std::shared_ptr<pcre2_code> pattern(
      pcre2_compile(reinterpret_cast<PCRE2_SPTR>(exact.data()), exact.size(),
                    PCRE2_UTF | PCRE2_UCP | PCRE2_NEVER_BACKSLASH_C, &code, &offset, nullptr),
      pcre2_code_free);
  if (!pattern) throw Error(Fault::kInvalid, "it has a pattern that PCRE2 10.40 does not take");
  return [pattern](const Words& words, bool) {
    const std::unique_ptr<pcre2_match_data, decltype(&pcre2_match_data_free)> match(
        pcre2_match_data_create(1, nullptr), pcre2_match_data_free);
    Words parts;
    for (const std::string& word : words) {
      for (size_t done = 0; done < word.size();) {
        const int outcome =
            pcre2_match(pattern.get(), reinterpret_cast<PCRE2_SPTR>(word.data()), word.size(), done,
                        PCRE2_NO_UTF_CHECK | PCRE2_NOTEMPTY, match.get(), nullptr);
        if (outcome < PCRE2_ERROR_NOMATCH)
          throw Error(Fault::kInvalid, "the tokenizer's pattern is too costly for this text");
        const PCRE2_SIZE* const found = pcre2_get_ovector_pointer(match.get());
        const size_t begin = outcome < 0 ? word.size() : found[0];
        const size_t end = outcome < 0 ? word.size() : found[1];
        if (begin > done) parts.push_back(word.substr(done, begin - done));
        if (end > begin) parts.push_back(word.substr(begin, end - begin));
        done = end;
      }
    }
    return parts;
  };
}

Step InUnicodeForm(int options) {
  return ForEachWord([options](const std::string& word) {
    utf8proc_uint8_t* bytes = nullptr;
    const auto size =
        utf8proc_map(reinterpret_cast<const utf8proc_uint8_t*>(word.data()), std::ssize(word),
                     &bytes, static_cast<utf8proc_option_t>(options | UTF8PROC_STABLE));
    const std::unique_ptr<utf8proc_uint8_t, decltype(&std::free)> owned(bytes, std::free);
    if (size < 0) throw Error(Fault::kInvalid, utf8proc_errmsg(size));
    return std::string(reinterpret_cast<const char*>(bytes), size);
  });
}

void AddNormalizer(const nlohmann::json& part, TextSteps& text) {
  static const std::map<std::string, int> forms = {{"NFC", UTF8PROC_COMPOSE},
                                                   {"NFD", UTF8PROC_DECOMPOSE},
                                                   {"NFKC", UTF8PROC_COMPOSE | UTF8PROC_COMPAT},
                                                   {"NFKD", UTF8PROC_DECOMPOSE | UTF8PROC_COMPAT}};
  const auto type = part.at("type").get<std::string>();
  if (type == "Sequence") {
    for (const nlohmann::json& inner : part.at("normalizers")) AddNormalizer(inner, text);
  } else if (forms.contains(type)) {
    text.steps.push_back(InUnicodeForm(forms.at(type)));
  } else if (type == "Prepend") {
    text.steps.push_back(ForEachWord([start = part.at("prepend").get<std::string>()](
                                         const std::string& word) { return start + word; }));
  } else if (type == "Replace" && part.at("pattern").contains("String")) {
    text.steps.push_back(
        ForEachWord([from = part["pattern"]["String"].get<std::string>(),
                     to = part.at("content").get<std::string>()](const std::string& word) {
          return Replaced(word, from, to);
        }));
  } else {
    throw Error(Fault::kInvalid, "it has the normalizer ", type);
  }
}

void AddByteLevel(const nlohmann::json& part, TextSteps& text) {
  if (part.value("add_prefix_space", false)) {
    text.steps.push_back(ForEachWord(
        [](const std::string& word) { return word.starts_with(' ') ? word : " " + word; }));
  }
  if (part.value("use_regex", true)) {
    text.steps.push_back(
        Isolating(R"('s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+)"));
  }
  text.steps.push_back(ForEachWord(SpellBytes));
  text.spells_bytes = true;
}

void AddMetaspace(const nlohmann::json& part, TextSteps& text) {
  RequireSetting(part, "replacement", kSpaceMark);
  RequireSetting(part, "add_prefix_space", true);
  text.steps.emplace_back(
      [scheme = part.value("prepend_scheme", "always")](Words words, bool at_start) {
        for (std::string& word : words) {
          word = Replaced(word, " ", kSpaceMark);
          const bool marks =
              scheme == "always" || (scheme == "first" && std::exchange(at_start, false));
          if (marks && !word.starts_with(kSpaceMark)) word.insert(0, kSpaceMark);
        }
        return words;
      });
  if (part.value("split", true))
    text.steps.push_back(Isolating(Concat(kSpaceMark, "[^", kSpaceMark, "]*")));
}

void AddPreTokenizer(const nlohmann::json& part, TextSteps& text) {
  const auto type = part.at("type").get<std::string>();
  if (type == "Sequence") {
    for (const nlohmann::json& inner : part.at("pretokenizers")) AddPreTokenizer(inner, text);
  } else if (type == "ByteLevel") {
    AddByteLevel(part, text);
  } else if (type == "Metaspace") {
    AddMetaspace(part, text);
  } else if (type == "Digits") {
    text.steps.push_back(
        Isolating(part.value("individual_digits", false) ? R"(\p{N})" : R"(\p{N}+)"));
  } else if (type == "Split" && part.at("pattern").contains("Regex")) {
    RequireSetting(part, "behavior", "Isolated");
    RequireSetting(part, "invert", false);
    text.steps.push_back(Isolating(part["pattern"]["Regex"].get<std::string>()));
  } else {
    throw Error(Fault::kInvalid, "it has the pre-tokenizer ", type);
  }
}

}  // namespace

TextSteps ReadTextSteps(const nlohmann::json& normalizer, const nlohmann::json& pre_tokenizer) {
  TextSteps text;
  if (!normalizer.is_null()) AddNormalizer(normalizer, text);
  text.normalizes = !text.steps.empty();
  if (!pre_tokenizer.is_null()) AddPreTokenizer(pre_tokenizer, text);
  return text;
}

std::string SpellBytes(std::string_view bytes) {
  std::string spelled;
  for (const unsigned char byte : bytes) spelled += ByteSpellings()[byte];
  return spelled;
}

std::string UnspellBytes(std::string_view spelled) {
  std::string bytes;
  for (const std::string_view character : CharactersOf(spelled)) {
    const auto byte = static_cast<size_t>(std::ranges::find(ByteSpellings(), character) -
                                          ByteSpellings().begin());
    bytes += byte < 256 ? std::string(1, static_cast<char>(byte)) : std::string(character);
  }
  return bytes;
}

std::vector<std::string_view> CharactersOf(std::string_view text) {
  std::vector<std::string_view> characters;
  while (!text.empty()) {
    utf8proc_int32_t code = 0;
    const auto size = utf8proc_iterate(reinterpret_cast<const utf8proc_uint8_t*>(text.data()),
                                       std::ssize(text), &code);
    if (size < 0) throw Error(Fault::kInvalid, "the text to tokenize is not valid UTF-8");
    characters.push_back(text.substr(0, size));
    text.remove_prefix(size);
  }
  return characters;
}

std::string Replaced(std::string text, std::string_view from, std::string_view to) {
  if (from.empty()) return text;
  std::string replaced;
  size_t done = 0;
  for (size_t at = 0; (at = text.find(from, done)) != std::string::npos; done = at + from.size())
    replaced.append(text, done, at - done).append(to);
  return replaced.append(text, done);
}

void RequireSetting(const nlohmann::json& part, const char* name, const nlohmann::json& known) {
  const nlohmann::json value = part.value(name, nlohmann::json());
  if (value.is_null() || value == known) return;
  throw Error(Fault::kInvalid, "it sets ", name, " to ",
              value.dump(-1, ' ', true, nlohmann::json::error_handler_t::replace).substr(0, 80));
}

}  // namespace ridgeline
