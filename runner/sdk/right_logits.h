#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include "model/routing.h"
#include "model/tensor_source.h"
#include "model/text/tokenizer.h"

namespace ridgeline {

// What the reference pass gives for two short fixed sequences.
class RightLogits {
 public:
  // Runs that pass, or reads its outcome from a file in `cache`. A cache that is empty, unwritable
  // or damaged costs only time. `digest` must identify `tensors`, which must outlive this.
  explicit RightLogits(const TensorSource& tensors, const Tokenizer* tokenizer = nullptr,
                       const std::filesystem::path& cache = {}, const std::string& digest = "");

  const Architecture& architecture() const { return tensors_.architecture(); }
  int64_t length() const { return length_; }  // 16, or the model's context if that is shorter.
  const std::vector<Token>& tokens() const { return tokens_; }  // [2, length]
  const std::vector<float>& logits() const { return logits_; }  // [2, length, vocab]

  // The same logits with an engine's experts, as ReferenceOptions has it.
  const std::vector<float>& Following(const Routing& experts, double tie);

 private:
  size_t Checksum() const;
  bool ReadCached(const std::filesystem::path& file);
  void WriteCached(const std::filesystem::path& file) const;

  const TensorSource& tensors_;
  int64_t length_;
  std::vector<Token> tokens_;
  std::vector<float> logits_;
  std::map<std::pair<Routing, double>, std::vector<float>> followed_;
};

}  // namespace ridgeline
