#include "model/text/tokenizer.h"

#include <array>

#include "tests/fuzz/fuzzing.h"
#include "tests/support/errors.h"

namespace ridgeline {
namespace {

void CheckRoundTrip(const std::string& text) {
  static const Tokenizer tokenizer(SourcePath("tests/data/tiny-gpt2"));
  ErrorFrom([&] {
    if (tokenizer.Decode(tokenizer.Encode(text)) != text) std::abort();
  });
}

void Use(const std::filesystem::path& file) {
  ErrorFrom([&] {
    const Tokenizer tokenizer(file.parent_path());
    tokenizer.Decode(std::array<Token, 5>{-1, 0, 1, 2, 1 << 30});
    tokenizer.Decode(tokenizer.Encode("ab a<|endoftext|>b"));
  });
}

}  // namespace

// As text, as tokenizer.json, and as a line of vocab.json with merges.txt after it.
void Fuzz(const std::string& input) {
  CheckRoundTrip(input);
  const TempFolder& folder = ScratchFolder();
  Use(folder.Write("one/tokenizer.json", input));
  const size_t end = std::min(input.find('\n'), input.size());
  folder.Write("two/vocab.json", input.substr(0, end));
  Use(folder.Write("two/merges.txt", input.substr(end)));
}

}  // namespace ridgeline
