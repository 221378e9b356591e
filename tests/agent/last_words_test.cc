#include "common/process/last_words.h"

#include <gmock/gmock.h>

namespace ridgeline {
namespace {

std::string WordsOf(const std::string& output) {
  LastWords words;
  words.Add(output);
  return words.Text();
}

TEST(LastWordsTest, StartWithTheLineThatHasTheCause) {
  EXPECT_EQ(WordsOf("0.1 I load: done\n0.2 E init: V cache needs flash_attn\n0.3 E init: failed\n"
                    "0.4 I cleaning up\n0.5 E exiting\n"),
            "0.2 E init: V cache needs flash_attn | 0.4 I cleaning up | 0.5 E exiting");
  EXPECT_EQ(WordsOf("Traceback (most recent call last):\n  File x\n    raise OSError(text)\n"
                    "OSError: no weights\n"),
            "OSError: no weights");
  EXPECT_EQ(WordsOf("one\ntwo\r\nthree"), "two | three");
  EXPECT_EQ(WordsOf(""), "");
}

TEST(LastWordsTest, StayShortHoweverMuchIsPrinted) {
  LastWords words;
  for (int i = 0; i < 100; ++i) words.Add(std::string(100'000, 'x'));
  words.Add("\nthe end\n");
  EXPECT_THAT(words.Text(), ::testing::EndsWith("the end"));
  EXPECT_LT(words.Text().size(), 1000);
}

}  // namespace
}  // namespace ridgeline
