#include "model/text/tokenizer.h"

#include <gmock/gmock.h>

#include <nlohmann/json.hpp>
#include <numeric>
#include <set>

#include "model/text/prompts.h"
#include "tests/support/errors.h"
#include "tests/support/files.h"

namespace ridgeline {
namespace {

using ::testing::HasSubstr;

Tokenizer Tiny() { return Tokenizer(SourcePath("tests/data/tiny-gpt2")); }

TEST(TokenizerTest, MatchesTransformersAndDecodesBack) {
  const Tokenizer tokenizer = Tiny();
  const auto reference = nlohmann::json::parse(ReadBytes(SourcePath("tests/data/tiny-gpt2.json")));
  ASSERT_GT(reference["texts"].size(), 10);
  for (const nlohmann::json& example : reference["texts"]) {
    const auto text = example["text"].get<std::string>();
    const std::vector<Token> tokens = tokenizer.Encode(text);
    EXPECT_EQ(tokens, example["ids"].get<std::vector<Token>>()) << text;
    EXPECT_EQ(tokenizer.Decode(tokens), text);
  }
}

TEST(TokenizerTest, RefusesBadTextAndBadFiles) {
  EXPECT_THAT(ErrorFrom([] { Tiny().Encode("caf\xE9"); }), HasSubstr("not valid UTF-8"));
  const TempFolder folder;
  EXPECT_THAT(ErrorFrom([&] { Tokenizer{folder.path()}; }), HasSubstr("has no tokenizer"));
  folder.Write(kTokenizerFile, R"({"model": {"type": "Unigram"}})");
  EXPECT_THAT(ErrorFrom([&] { Tokenizer{folder.path()}; }), HasSubstr("type to \"Unigram\""));
}

TEST(TokenizerTest, MatchesHuggingFacesLibraryInEachStyle) {
  const auto styles = nlohmann::json::parse(ReadBytes(SourcePath("tests/data/tokenizers.json")));
  ASSERT_GE(styles.size(), 5);
  const TempFolder folder;
  for (const auto& [name, style] : styles.items()) {
    folder.Write(kTokenizerFile, style["file"].dump());
    const Tokenizer tokenizer(folder.path());
    for (const nlohmann::json& example : style["texts"]) {
      EXPECT_EQ(tokenizer.EncodePrompt(example["text"].get<std::string>()),
                example["ids"].get<std::vector<Token>>())
          << name << ": " << example["text"];
    }
  }
}

TEST(TokenizerTest, NamesAStepThatItLacks) {
  const auto styles = nlohmann::json::parse(ReadBytes(SourcePath("tests/data/tokenizers.json")));
  const TempFolder folder;
  for (const auto& [part, type] : {std::pair("normalizer", "Lowercase"),
                                   {"pre_tokenizer", "Punctuation"},
                                   {"post_processor", "RobertaProcessing"}}) {
    nlohmann::json file = styles["qwen"]["file"];
    file[part] = {{"type", type}};
    folder.Write(kTokenizerFile, file.dump());
    EXPECT_THAT(OpenTokenizer(folder.path(), 1000).problem, HasSubstr(type));
  }
}

TEST(PromptsTest, AreEnglishAndDifferByRow) {
  const Tokenizer tokenizer = Tiny();
  const std::vector<Token> prompts = SyntheticPrompts(&tokenizer, 331, 2, 100);
  ASSERT_EQ(prompts.size(), 200);
  const std::string first = tokenizer.Decode(std::span(prompts).first(100));
  EXPECT_THAT(first, ::testing::MatchesRegex(" [A-Z][a-z' ]+ [a-z0-9 ]+\\. .*"));
  EXPECT_NE(first, tokenizer.Decode(std::span(prompts).last(100)));
}

TEST(PromptsTest, RefuseATokenizerOfALargerModel) {
  const Tokenizer tokenizer = Tiny();
  EXPECT_THAT(ErrorFrom([&] { SyntheticPrompts(&tokenizer, 100, 1, 50); }),
              HasSubstr("does not match the checkpoint"));
}

TEST(NaturalPromptTest, RepeatsNeitherAPassageNorAnotherPrompt) {
  std::vector<Token> text(485);
  std::iota(text.begin(), text.end(), 0);
  const std::vector<Token> prompt = NaturalPrompt(text, 485, 0, 8192);
  std::set<std::vector<Token>> passages;
  for (auto at = prompt.begin(); at + 8 <= prompt.end(); ++at) passages.emplace(at, at + 8);
  EXPECT_EQ(passages.size(), 8192 - 7);
  EXPECT_TRUE(std::equal(text.begin(), text.end(), prompt.end() - 485));

  std::set<std::vector<Token>> prompts;
  for (int64_t row = 0; row < 2000; ++row) prompts.insert(NaturalPrompt(text, 485, row, 16));
  EXPECT_EQ(prompts.size(), 2000);
}

}  // namespace
}  // namespace ridgeline
