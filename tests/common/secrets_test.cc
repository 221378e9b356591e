#include "common/text/secrets.h"

#include <absl/strings/str_join.h>
#include <gmock/gmock.h>

namespace ridgeline {
namespace {

std::string Masked(std::vector<std::string> words) {
  MaskSecrets(words);
  return absl::StrJoin(words, " ");
}

TEST(SecretsTest, AreMaskedHoweverACommandGivesThem) {
  const std::vector<std::pair<std::vector<std::string>, std::string>> commands = {
      {{"s", "--api-key", "abc", "--port", "1"}, "s --api-key [hidden] --port 1"},
      {{"--api-key", "one", "two", "--x", "y"}, "--api-key [hidden] [hidden] --x y"},
      {{"--api_key=abc", "-hft", "x y"}, "--api_key=[hidden] -hft [hidden]"},
      {{"env", "HF_TOKEN=abc", "s"}, "env HF_TOKEN=[hidden] s"},
      {{"docker", "--env=MY_SECRET=abc"}, "docker --env=MY_SECRET=[hidden]"},
      {{"sh", "-c", "s --hf-token 'abc' --n 1"}, "sh -c s --hf-token '[hidden]' --n 1"},
      {{"-H", "Authorization: Bearer abc"}, "-H Authorization: Bearer [hidden]"},
      {{"-H", "X-Api-Key: abc"}, "-H X-Api-Key: [hidden]"},
      {{"--config", R"({"api_key": "abc"})"}, R"(--config {"api_key": "[hidden]"})"},
      {{"--proxy", "http://me:abc@host/x"}, "--proxy http://[hidden]@host/x"},
      {{"--url=http://host/x?token=abc"}, "--url=http://host/x?token=[hidden]"},
      {{"-H", "Authorization: Basic abc"}, "-H Authorization: Basic [hidden]"},
      {{"--authorization", "a", "--accessToken", "b"},
       "--authorization [hidden] --accessToken [hidden]"},
      {{"PGPASSWORD=a&b", "--api-key=x;y"}, "PGPASSWORD=[hidden] --api-key=[hidden]"},
      {{R"({"apiKey": "a", "password":"b"})"}, R"({"apiKey": "[hidden]", "password":"[hidden]"})"},
      {{"--token", "-Abcdefghi", "--secret", "$2b$abc"}, "--token [hidden] --secret [hidden]"},
      {{"run", "sk-0123456789abcdef"}, "run [hidden]"}};
  for (const auto& [words, masked] : commands) EXPECT_EQ(Masked(words), masked);
}

TEST(SecretsTest, AreNotSeenInOtherSettings) {
  const std::vector<std::string> words = {"--api-key",
                                          "{api_key}",
                                          "--max-tokens",
                                          "8",
                                          "--eos-token",
                                          "2",
                                          "--tokenizer",
                                          "t",
                                          "--ssl-key-file",
                                          "a.pem",
                                          "--hf-token",
                                          "$MINE",
                                          "--no-auth",
                                          "--cache-type-k",
                                          "f16"};
  EXPECT_EQ(Masked(words), absl::StrJoin(words, " "));
  EXPECT_EQ(MaskedError("unknown key: size", {}), "unknown key: size");
}

TEST(SecretsTest, AreNeverCutInTwo) {
  EXPECT_EQ(WithoutSecrets(R"("ab\/cd")", {"ab/cd"}), R"("[hidden]")");
  EXPECT_EQ(WholeWords("wrong key sk-abcdef", 15), "wrong key");
  EXPECT_EQ(WithoutSecrets("abcd abcdef abc", {"abcd", "abcdef", "abc"}), "[hidden] [hidden] abc");
}

}  // namespace
}  // namespace ridgeline
