#include "model/text/tokenizer.h"

#include <algorithm>
#include <charconv>
#include <queue>
#include <sstream>

#include "model/error.h"
#include "model/formats/gguf_names.h"
#include "model/formats/json_file.h"
#include "model/text/gguf_tokenizer.h"

namespace ridgeline {
namespace {

namespace fs = std::filesystem;

// As "<0x0A>".
std::string BytePiece(unsigned char byte) {
  constexpr std::string_view kDigits = "0123456789ABCDEF";
  return {'<', '0', 'x', kDigits[byte / 16], kDigits[byte % 16], '>'};
}

}  // namespace

bool Tokenizer::IsIn(const fs::path& folder) {
  return IsGguf(folder) || fs::exists(folder / kTokenizerFile) ||
         (fs::exists(folder / kVocabFile) && fs::exists(folder / kMergesFile));
}

Tokenizer::Tokenizer(const fs::path& folder) {
  if (!IsIn(folder)) {
    throw Error(Fault::kInvalid, folder.string(), " has no tokenizer; add ", kTokenizerFile,
                ", or ", kVocabFile, " and ", kMergesFile);
  }
  const auto unreadable = [&](const char* cause) {
    return Error(Fault::kInvalid, "Ridgeline cannot read the tokenizer in ", folder.string(),
                 " exactly: ", cause, "; the model can be timed, but cannot read text");
  };
  try {
    if (IsGguf(folder)) {
      ReadTokenizerJson(TokenizerInGguf(folder));
    } else if (fs::exists(folder / kTokenizerFile)) {
      ReadTokenizerJson(ReadJsonObject(folder / kTokenizerFile));
    } else {
      ReadVocabAndMerges(folder);
    }
  } catch (const nlohmann::json::exception&) {
    throw unreadable("its vocabulary, merges or added tokens have another form");
  } catch (const Error& error) {
    throw unreadable(error.what());
  }
  std::erase_if(added_, [](const auto& added) { return added.first.empty(); });
  for (const auto& [piece, id] : ids_) pieces_[id] = piece;
  for (const auto& [text, id] : added_)
    pieces_[id] = text_steps_.spells_bytes ? SpellBytes(text) : text;
}

void Tokenizer::AddToken(const nlohmann::json& added, Token id) {
  for (const char* option : {"lstrip", "rstrip", "single_word"})
    RequireSetting(added, option, false);
  if (text_steps_.normalizes) RequireSetting(added, "normalized", false);
  added_.emplace_back(added.at("content").get<std::string>(), id);
}

void Tokenizer::ReadPostProcessor(const nlohmann::json& part) {
  const auto type = part.at("type").get<std::string>();
  if (type == "Sequence") {
    for (const nlohmann::json& inner : part.at("processors")) ReadPostProcessor(inner);
  } else if (type == "TemplateProcessing") {
    const nlohmann::json& layout = part.at("single");
    if (layout.empty() || !layout.back().contains("Sequence"))
      throw Error(Fault::kInvalid, "it adds tokens after a text");
    for (size_t i = 0; i + 1 < layout.size(); ++i) {
      const auto name = layout.at(i).at("SpecialToken").at("id").get<std::string>();
      for (const nlohmann::json& id : part.at("special_tokens").at(name).at("ids"))
        prompt_start_.push_back(id.get<Token>());
    }
  } else if (type != "ByteLevel") {  // Which changes only offsets.
    throw Error(Fault::kInvalid, "it has the post-processor ", type);
  }
}

void Tokenizer::ReadTokenizerJson(nlohmann::json json) {
  const nlohmann::json& model = json.at("model");
  RequireSetting(model, "type", "BPE");
  RequireSetting(model, "dropout", 0);
  RequireSetting(model, "continuing_subword_prefix", "");
  RequireSetting(model, "end_of_word_suffix", "");
  text_steps_ = ReadTextSteps(json["normalizer"], json["pre_tokenizer"]);
  if (!text_steps_.spells_bytes && !model.value("byte_fallback", false))
    throw Error(Fault::kInvalid, "it has no way to write every byte");
  takes_whole_words_ = model.value("ignore_merges", false);
  model.at("vocab").get_to(ids_);
  for (const nlohmann::json& merge : model.at("merges")) {
    merge_ranks_.emplace(merge.is_array()
                             ? merge.at(0).get<std::string>() + " " + merge.at(1).get<std::string>()
                             : merge.get<std::string>(),
                         merge_ranks_.size());
  }
  for (const nlohmann::json& added : json["added_tokens"])
    AddToken(added, added.at("id").get<Token>());
  if (!json["post_processor"].is_null()) ReadPostProcessor(json["post_processor"]);
}

// These files do not say how text is split, so only the class that the config names can.
void Tokenizer::ReadVocabAndMerges(const fs::path& folder) {
  nlohmann::json config = fs::exists(folder / kTokenizerConfigFile)
                              ? ReadJsonObject(folder / kTokenizerConfigFile)
                              : nlohmann::json::object();
  if (config["tokenizer_class"] != "GPT2TokenizerFast")
    RequireSetting(config, "tokenizer_class", "GPT2Tokenizer");
  RequireSetting(config, "add_bos_token", false);
  text_steps_ = ReadTextSteps(
      nullptr, {{"type", "ByteLevel"}, {"add_prefix_space", config["add_prefix_space"] == true}});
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
  for (const auto& [id, token] : config["added_tokens_decoder"].items())
    AddToken(token, nlohmann::json::parse(id).get<Token>());
}

// The lowest rank first, and of equal ones the leftmost. What a merge takes up is left empty.
std::vector<std::string> Tokenizer::Merged(std::vector<std::string> pieces) const {
  const size_t none = pieces.size();
  std::vector<size_t> next(none);
  std::vector<size_t> previous(none);
  for (size_t i = 0; i < none; ++i)
    std::tie(previous[i], next[i]) = std::pair(i > 0 ? i - 1 : none, i + 1);
  const auto rank_at = [&](size_t left) {
    if (left == none || next[left] == none || pieces[left].empty()) return SIZE_MAX;
    const auto merge = merge_ranks_.find(pieces[left] + " " + pieces[next[left]]);
    return merge != merge_ranks_.end() ? merge->second : SIZE_MAX;
  };
  using Candidate = std::pair<size_t, size_t>;
  std::priority_queue<Candidate, std::vector<Candidate>, std::greater<>> candidates;
  for (size_t left = 0; left < none; ++left) candidates.emplace(rank_at(left), left);
  while (!candidates.empty() && candidates.top().first != SIZE_MAX) {
    const auto [rank, left] = candidates.top();
    candidates.pop();
    if (rank != rank_at(left)) continue;  // One of the two has merged since.
    pieces[left] += std::exchange(pieces[next[left]], "");
    next[left] = next[next[left]];
    if (next[left] != none) previous[next[left]] = left;
    for (const size_t changed : {previous[left], left})
      candidates.emplace(rank_at(changed), changed);
  }
  std::erase(pieces, "");
  return pieces;
}

void Tokenizer::EncodeWord(const std::string& word, std::vector<Token>& tokens) const {
  if (takes_whole_words_ && ids_.contains(word)) return tokens.push_back(ids_.at(word));
  std::vector<std::string> pieces;
  for (const std::string_view character : CharactersOf(word)) {
    if (text_steps_.spells_bytes || ids_.contains(std::string(character))) {
      pieces.emplace_back(character);
    } else {
      std::ranges::transform(character, std::back_inserter(pieces), BytePiece);
    }
  }
  for (const std::string& piece : Merged(std::move(pieces))) {
    const auto id = ids_.find(piece);
    if (id == ids_.end()) {
      throw Error(Fault::kInvalid, "the tokenizer's vocabulary lacks '", piece,
                  "'; use the vocabulary and merges of one tokenizer");
    }
    tokens.push_back(id->second);
  }
}

std::vector<Token> Tokenizer::Encode(std::string_view text) const {
  CharactersOf(text);  // All that follows takes it for UTF-8.
  std::vector<Token> tokens;
  std::vector<size_t> places(added_.size());  // Where each added token comes next.
  for (size_t i = 0; i < places.size(); ++i) places[i] = text.find(added_[i].first);
  for (size_t done = 0; done < text.size();) {
    size_t end = text.size();
    const std::pair<std::string, Token>* next = nullptr;
    for (size_t i = 0; i < places.size(); ++i) {
      if (places[i] < done) places[i] = text.find(added_[i].first, done);
      const bool longer_here =
          next != nullptr && places[i] == end && added_[i].first.size() > next->first.size();
      if (places[i] < end || longer_here) std::tie(end, next) = std::pair(places[i], &added_[i]);
    }
    Words words;
    if (end > done) words.emplace_back(text.substr(done, end - done));
    for (const auto& step : text_steps_.steps) words = step(std::move(words), done == 0);
    for (const std::string& word : words) EncodeWord(word, tokens);
    if (next == nullptr) break;
    tokens.push_back(next->second);
    done = end + next->first.size();
  }
  return tokens;
}

std::vector<Token> Tokenizer::EncodePrompt(std::string_view text) const {
  std::vector<Token> tokens = Encode(text);
  tokens.insert(tokens.begin(), prompt_start_.begin(), prompt_start_.end());
  return tokens;
}

std::string Tokenizer::Decode(std::span<const Token> tokens) const {
  std::string text;
  for (const Token token : tokens) {
    const auto found = pieces_.find(token);
    if (found == pieces_.end()) continue;
    const std::string& piece = found->second;
    unsigned char byte = 0;
    if (piece.size() == BytePiece(0).size()) std::from_chars(&piece[3], &piece[5], byte, 16);
    text += text_steps_.spells_bytes   ? UnspellBytes(piece)
            : piece == BytePiece(byte) ? std::string(1, static_cast<char>(byte))
                                       : Replaced(piece, kSpaceMark, " ");
  }
  return text;
}

}  // namespace ridgeline
