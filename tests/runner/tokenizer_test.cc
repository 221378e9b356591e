#include "model/text/tokenizer.h"

#include <gmock/gmock.h>

#include <nlohmann/json.hpp>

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
  EXPECT_THAT(ErrorFrom([&] { Tokenizer{folder.path()}; }), HasSubstr("not a GPT-2 byte-pair"));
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

}  // namespace
}  // namespace ridgeline
