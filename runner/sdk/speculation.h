#pragma once

#include <memory>
#include <vector>

#include "runner/sdk/held_model.h"
#include "runner/sdk/workload.h"

namespace ridgeline {

struct Draft {
  HeldModel* model = nullptr;  // Null for none.
  int64_t tokens = 0;
};

struct Vocabulary {
  int64_t size;
  const Tokenizer* tokenizer;  // May be null.
};

// Throws Error unless a token means the same to both.
void RequireSameVocabulary(const Vocabulary& target, const Vocabulary& draft);

// The generate phase by greedy speculative decoding. In each round the draft proposes some tokens,
// and the target checks them in one pass, which also gives one of its own. A batch's sequences have
// one length, so they keep as many proposals as all of them accept.
class SpeculativeTrial : public Runnable {
 public:
  // Both models must outlive it.
  SpeculativeTrial(Model& target, Model& draft, int64_t draft_tokens, const Work& work,
                   std::vector<Token> prompts);

  void Run() override;
  int64_t steps() const override { return 1; }
  int64_t tokens() const override { return TokensPerLatency(work_); }
  void TraceInto(std::vector<Span>* spans) override;

  // Of the latest run. The tokens are [batch_size, new_tokens].
  const std::vector<Token>& generated() const { return generated_; }
  void AddConditions(Evidence& evidence) const;

 private:
  std::vector<Token> Propose(int64_t count);
  int64_t CountAccepted(const std::vector<Token>& proposed, const std::vector<Token>& chosen) const;
  void Keep(const std::vector<Token>& chosen, int64_t count);

  Work work_;
  int64_t draft_tokens_;
  std::vector<Token> prompts_;
  std::unique_ptr<Batch> target_;
  std::unique_ptr<Batch> draft_;
  std::vector<Token> generated_;
  int64_t length_ = 0;  // Of the target's cache, which lacks the latest token.
  int64_t draft_length_ = 0;
  struct {
    int64_t rounds = 0;
    int64_t proposed = 0;
    int64_t accepted = 0;
  } counts_;
};

// Throws Error unless plain decoding would choose each of these tokens too, or all but does.
void CheckAgainstPlainSteps(Model& target, const Work& work, const std::vector<Token>& prompts,
                            const std::vector<Token>& generated, double tolerance);

}  // namespace ridgeline
