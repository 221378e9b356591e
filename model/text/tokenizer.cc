#include "model/text/tokenizer.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include <algorithm>
#include <array>
#include <memory>
#include <sstream>

#include "model/error.h"
#include "model/formats/json_file.h"

namespace ridgeline {
namespace {

namespace fs = std::filesystem;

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

// Cuts text into the words within which pairs may merge. PCRE2's \s would also match U+180E, which
// Unicode no longer counts as white space.
std::vector<std::string_view> SplitWords(std::string_view text) {
  constexpr const char* kWord = R"('s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+)"
                                R"(| ?[^\p{White_Space}\p{L}\p{N}]+)"
                                R"(|\p{White_Space}+(?!\P{White_Space})|\p{White_Space}+)";
  static const pcre2_code* const pattern = [] {
    int code = 0;
    PCRE2_SIZE offset = 0;
    return pcre2_compile(reinterpret_cast<PCRE2_SPTR>(kWord), PCRE2_ZERO_TERMINATED,
                         PCRE2_UTF | PCRE2_UCP, &code, &offset, nullptr);
  }();
  if (pattern == nullptr) throw Error(Fault::kInternal, "the tokenizer needs PCRE2 10.40 or later");
  const std::unique_ptr<pcre2_match_data, decltype(&pcre2_match_data_free)> match(
      pcre2_match_data_create(1, nullptr), pcre2_match_data_free);

  std::vector<std::string_view> words;
  for (size_t start = 0; start < text.size();) {
    const uint32_t options = start == 0 ? 0 : PCRE2_NO_UTF_CHECK;
    if (pcre2_match(pattern, reinterpret_cast<PCRE2_SPTR>(text.data()), text.size(), start, options,
                    match.get(), nullptr) < 0) {
      throw Error(Fault::kInvalid, "the text to tokenize is not valid UTF-8");
    }
    const size_t end = pcre2_get_ovector_pointer(match.get())[1];
    words.push_back(text.substr(start, end - start));
    start = end;
  }
  return words;
}

// Throws Error unless the setting at `pointer` is absent or null, or has the value `gpt2s`.
void RequireSetting(const nlohmann::json& json, const fs::path& file, const char* pointer,
                    const nlohmann::json& gpt2s) {
  const auto value = json.value(nlohmann::json::json_pointer(pointer), nlohmann::json());
  if (value.is_null() || value == gpt2s) return;
  throw Error(Fault::kInvalid, file.string(), " is not a GPT-2 byte-pair tokenizer: it sets ",
              pointer + 1, " to ", value.dump().substr(0, 80),
              "; the model can be timed, but cannot read text");
}

std::string ContentOfAdded(const nlohmann::json& added, const fs::path& file) {
  for (const char* option : {"/lstrip", "/rstrip", "/single_word"})
    RequireSetting(added, file, option, false);
  return added.at("content").get<std::string>();
}

}  // namespace

bool Tokenizer::IsIn(const fs::path& folder) {
  return fs::exists(folder / kTokenizerFile) ||
         (fs::exists(folder / kVocabFile) && fs::exists(folder / kMergesFile));
}

Tokenizer::Tokenizer(const fs::path& folder) {
  if (!IsIn(folder)) {
    throw Error(Fault::kInvalid, folder.string(), " has no tokenizer; add ", kTokenizerFile,
                ", or ", kVocabFile, " and ", kMergesFile);
  }
  try {
    if (fs::exists(folder / kTokenizerFile)) {
      ReadTokenizerJson(folder / kTokenizerFile);
    } else {
      ReadVocabAndMerges(folder);
    }
  } catch (const nlohmann::json::exception&) {
    throw Error(Fault::kInvalid, "the tokenizer in ", folder.string(),
                " is not a GPT-2 byte-pair tokenizer: its vocabulary, merges or added tokens have "
                "another form; the model can be timed, but cannot read text");
  }
  std::erase_if(added_, [](const auto& added) { return added.first.empty(); });
  for (const auto& [piece, id] : ids_) pieces_[id] = piece;
  for (const auto& [text, id] : added_) {
    pieces_[id].clear();
    for (const unsigned char byte : text) pieces_[id] += ByteSpellings()[byte];
  }
}

void Tokenizer::ReadTokenizerJson(const fs::path& file) {
  const nlohmann::json json = ReadJsonObject(file);
  RequireSetting(json, file, "/model/type", "BPE");
  RequireSetting(json, file, "/model/ignore_merges", false);
  RequireSetting(json, file, "/model/continuing_subword_prefix", "");
  RequireSetting(json, file, "/model/end_of_word_suffix", "");
  RequireSetting(json, file, "/normalizer", nullptr);
  RequireSetting(json, file, "/pre_tokenizer/type", "ByteLevel");
  RequireSetting(json, file, "/pre_tokenizer/add_prefix_space", false);
  RequireSetting(json, file, "/pre_tokenizer/use_regex", true);
  json.at("model").at("vocab").get_to(ids_);
  for (const nlohmann::json& merge : json.at("model").at("merges")) {
    merge_ranks_.emplace(merge.is_array()
                             ? merge.at(0).get<std::string>() + " " + merge.at(1).get<std::string>()
                             : merge.get<std::string>(),
                         merge_ranks_.size());
  }
  for (const nlohmann::json& added : json.value("added_tokens", nlohmann::json::array())) {
    added_.emplace_back(ContentOfAdded(added, file), added.at("id").get<Token>());
  }
}

void Tokenizer::ReadVocabAndMerges(const fs::path& folder) {
  ReadJsonObject(folder / kVocabFile).get_to(ids_);
  std::istringstream lines(ReadTextFile(folder / kMergesFile));
  for (std::string line; std::getline(lines, line);) {
    if (line.ends_with('\r')) line.pop_back();
    if (!line.starts_with("#version")) merge_ranks_.emplace(line, merge_ranks_.size());
  }
  if (const auto end = ids_.find("<|endoftext|>"); end != ids_.end()) added_.emplace_back(*end);
  if (fs::exists(folder / kAddedTokensFile)) {
    const nlohmann::json added = ReadJsonObject(folder / kAddedTokensFile);
    for (const auto& [text, id] : added.items()) added_.emplace_back(text, id.get<Token>());
  }
  const fs::path file = folder / kTokenizerConfigFile;
  if (!fs::exists(file)) return;
  const nlohmann::json config = ReadJsonObject(file);
  RequireSetting(config, file, "/add_prefix_space", false);
  const nlohmann::json added = config.value("added_tokens_decoder", nlohmann::json::object());
  for (const auto& [id, token] : added.items())
    added_.emplace_back(ContentOfAdded(token, file), nlohmann::json::parse(id).get<Token>());
}

void Tokenizer::EncodeWord(std::string_view word, std::vector<Token>& tokens) const {
  std::vector<std::string> pieces;
  for (const unsigned char byte : word) pieces.push_back(ByteSpellings()[byte]);
  while (true) {
    size_t best = pieces.size();
    size_t best_rank = merge_ranks_.size();
    for (size_t i = 0; i + 1 < pieces.size(); ++i) {
      const auto merge = merge_ranks_.find(pieces[i] + " " + pieces[i + 1]);
      if (merge != merge_ranks_.end() && merge->second < best_rank) {
        best = i;
        best_rank = merge->second;
      }
    }
    if (best == pieces.size()) break;
    pieces[best] += pieces[best + 1];
    pieces.erase(pieces.begin() + static_cast<ptrdiff_t>(best) + 1);
  }
  for (const std::string& piece : pieces) {
    const auto id = ids_.find(piece);
    if (id == ids_.end()) {
      throw Error(Fault::kInvalid, "the tokenizer's vocabulary lacks '", piece,
                  "'; use the vocabulary and merges of one GPT-2 tokenizer");
    }
    tokens.push_back(id->second);
  }
}

std::vector<Token> Tokenizer::Encode(std::string_view text) const {
  std::vector<Token> tokens;
  while (!text.empty()) {
    size_t plain_bytes = text.size();
    const std::pair<std::string, Token>* next = nullptr;
    for (const auto& added : added_) {
      const size_t at = text.find(added.first);
      const bool longer_here =
          next != nullptr && at == plain_bytes && added.first.size() > next->first.size();
      if (at < plain_bytes || longer_here) {
        plain_bytes = at;
        next = &added;
      }
    }
    for (const std::string_view word : SplitWords(text.substr(0, plain_bytes))) {
      EncodeWord(word, tokens);
    }
    if (next == nullptr) break;
    tokens.push_back(next->second);
    text.remove_prefix(plain_bytes + next->first.size());
  }
  return tokens;
}

std::string Tokenizer::Decode(std::span<const Token> tokens) const {
  const std::array<std::string, 256>& spellings = ByteSpellings();
  std::string text;
  for (const Token token : tokens) {
    const auto piece = pieces_.find(token);
    if (piece == pieces_.end()) continue;
    for (std::string_view rest = piece->second; !rest.empty();) {
      const auto byte = std::ranges::find_if(
          spellings, [&](const std::string& spelling) { return rest.starts_with(spelling); });
      const bool known = byte != spellings.end();
      text += known ? static_cast<char>(byte - spellings.begin()) : rest.front();
      rest.remove_prefix(known ? byte->size() : 1);
    }
  }
  return text;
}

}  // namespace ridgeline
