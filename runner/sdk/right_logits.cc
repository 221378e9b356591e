#include "runner/sdk/right_logits.h"

#include <unistd.h>

#include <fstream>

#include "measure/work_cost.h"
#include "model/architecture_json.h"
#include "model/error.h"
#include "model/reference.h"
#include "model/text/prompts.h"
#include "runner/sdk/cache_folder.h"

namespace ridgeline {
namespace {

constexpr int64_t kMostCachedBytes = 1'000'000'000;

std::string_view BytesOf(const std::vector<float>& values) {
  return {reinterpret_cast<const char*>(values.data()), values.size() * sizeof(float)};
}

}  // namespace

RightLogits::RightLogits(const TensorSource& tensors, const Tokenizer* tokenizer,
                         const std::filesystem::path& cache, const std::string& digest)
    : tensors_(tensors),
      length_(std::min(kGateLength, architecture().context)),
      tokens_(SyntheticPrompts(tokenizer, architecture().vocab, 2, length_)) {
  const bool cached = !cache.empty() && !digest.empty();
  if (cached && ReadCached(cache / digest)) return;
  logits_ = ReferenceLogits(tensors, tokens_, length_);
  if (cached) WriteCached(cache / digest);
}

const std::vector<float>& RightLogits::Following(const Routing& experts, double tie) {
  constexpr size_t kMostKept = 4;  // They would count as the runner's memory.
  const std::pair key(experts, tie);
  if (followed_.contains(key)) return followed_[key];
  if (followed_.size() == kMostKept) followed_.clear();
  return followed_[key] =
             ReferenceLogits(tensors_, tokens_, length_, {.follows = &experts, .tie = tie});
}

// A cache file is this, then the logits. It covers all that they depend on besides the digest.
size_t RightLogits::Checksum() const {
  std::string inputs = TraitsText(architecture());
  for (const Token token : tokens_) inputs += Concat(" ", token);
  return std::hash<std::string>()(inputs) ^ std::hash<std::string_view>()(BytesOf(logits_));
}

bool RightLogits::ReadCached(const std::filesystem::path& file) {
  logits_.resize(tokens_.size() * architecture().vocab);
  size_t checksum = 0;
  std::ifstream stream(file, std::ios::binary);
  stream.read(reinterpret_cast<char*>(&checksum), sizeof checksum);
  stream.read(reinterpret_cast<char*>(logits_.data()), std::ssize(BytesOf(logits_)));
  MarkAsUsed(file);
  return stream && checksum == Checksum();
}

void RightLogits::WriteCached(const std::filesystem::path& file) const {
  std::error_code ignored;
  std::filesystem::create_directories(file.parent_path(), ignored);
  const std::string partial = Concat(file.string(), ".", getpid());
  const size_t checksum = Checksum();
  std::ofstream(partial, std::ios::binary)
          .write(reinterpret_cast<const char*>(&checksum), sizeof checksum)
      << BytesOf(logits_);
  std::filesystem::rename(partial, file, ignored);
  TrimCache(file.parent_path(), kMostCachedBytes);
}

}  // namespace ridgeline
