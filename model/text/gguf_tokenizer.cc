#include "model/text/gguf_tokenizer.h"

#include "model/formats/gguf.h"
#include "model/text/text_steps.h"

namespace ridgeline {
namespace {

using nlohmann::json;

json SplitBeforeBytes(const char* digits) {
  const std::string pattern =
      Concat(R"((?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|)", digits,
             R"(| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+)");
  return {{{"type", "Split"}, {"pattern", {{"Regex", pattern}}}},
          {{"type", "ByteLevel"}, {"use_regex", false}}};
}

// The file only names its way of splitting text. Returns whether a prompt usually gets a start.
bool DescribeSplitting(const std::string& name, json& tokenizer) {
  const bool llama3 = name == "llama-bpe" || name == "llama3" || name == "llama-v3";
  json steps = json::array({{{"type", "ByteLevel"}}});
  if (llama3) {
    steps = SplitBeforeBytes(R"(\p{N}{1,3})");
    tokenizer["model"]["ignore_merges"] = true;
  } else if (name == "qwen2" || name == "deepseek-r1-qwen") {
    steps = SplitBeforeBytes(R"(\p{N})");
    tokenizer["normalizer"] = {{"type", "NFC"}};
  } else if (name == "smollm" || name == "refact" || name == "starcoder") {
    steps.insert(steps.begin(), json{{"type", "Digits"}, {"individual_digits", true}});
  } else if (name != "gpt-2") {
    throw Error(Fault::kInvalid, "it sets tokenizer.ggml.pre to '", name.substr(0, 80), "'");
  }
  tokenizer["pre_tokenizer"] = {{"type", "Sequence"}, {"pretokenizers", steps}};
  return llama3;
}

// SentencePiece first joins the pair that makes the piece with the highest score.
void DescribeScoredPieces(const json& keys, json& tokenizer) {
  constexpr size_t kLongestPiece = 256;
  const json& tokens = keys.at("tokenizer.ggml.tokens");
  const json& vocab = tokenizer["model"]["vocab"];
  std::multimap<double, json> merges;
  for (size_t id = 0; id < tokens.size(); ++id) {
    const auto piece = tokens.at(id).get<std::string>();
    if (piece.size() > kLongestPiece) throw Error(Fault::kInvalid, "a piece has over 256 bytes");
    for (size_t cut = 1; cut < piece.size(); ++cut) {
      if (!vocab.contains(piece.substr(0, cut)) || !vocab.contains(piece.substr(cut))) continue;
      merges.emplace(-keys.at("tokenizer.ggml.scores").at(id).get<double>(),
                     json::array({piece.substr(0, cut), piece.substr(cut)}));
    }
  }
  json& ranked = tokenizer["model"]["merges"] = json::array();
  for (auto& [rank, merge] : merges) ranked.push_back(std::move(merge));
  tokenizer["model"]["byte_fallback"] = true;
  const char* const start = keys.value("tokenizer.ggml.add_space_prefix", true) ? "▁" : "";
  tokenizer["normalizer"] = {
      {"type", "Sequence"},
      {"normalizers",
       {{{"type", "Prepend"}, {"prepend", start}},
        {{"type", "Replace"}, {"pattern", {{"String", " "}}}, {"content", kSpaceMark}}}}};
}

}  // namespace

json TokenizerInGguf(const std::filesystem::path& file) {
  const json keys = ReadGguf(file).metadata;
  const std::string kind = keys.value("tokenizer.ggml.model", "none");
  if (kind != "gpt2" && kind != "llama")
    throw Error(Fault::kInvalid, "it sets tokenizer.ggml.model to '", kind.substr(0, 80), "'");
  RequireSetting(keys, "tokenizer.ggml.add_eos_token", false);
  RequireSetting(keys, "tokenizer.ggml.remove_extra_whitespaces", false);

  json tokenizer;
  const json& tokens = keys.at("tokenizer.ggml.tokens");
  const json types = keys.value("tokenizer.ggml.token_type", json::array());
  for (size_t id = 0; id < tokens.size(); ++id) {
    constexpr int kUnknown = 2;  // Then come control tokens, and the user's own.
    tokenizer["model"]["vocab"][tokens.at(id).get<std::string>()] = id;
    if (id < types.size() && types.at(id) >= kUnknown && types.at(id) <= kUnknown + 2)
      tokenizer["added_tokens"].push_back({{"id", id}, {"content", tokens.at(id)}});
  }

  bool starts = true;
  if (kind == "llama") {
    DescribeScoredPieces(keys, tokenizer);
  } else {
    starts = DescribeSplitting(keys.value("tokenizer.ggml.pre", ""), tokenizer);
    tokenizer["model"]["merges"] = keys.at("tokenizer.ggml.merges");
  }
  if (keys.value("tokenizer.ggml.add_bos_token", starts)) {
    json& template_part = tokenizer["post_processor"] = json::parse(
        R"({"type": "TemplateProcessing", "single": [{"SpecialToken": {"id": "s"}}, {"Sequence": {}}]})");
    template_part["special_tokens"]["s"]["ids"].push_back(keys.at("tokenizer.ggml.bos_token_id"));
  }
  return tokenizer;
}

}  // namespace ridgeline
