#include "runner/sdk/gate.h"

#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <fstream>
#include <numeric>

#include "measure/work_cost.h"
#include "model/error.h"
#include "model/reference.h"
#include "model/text/prompts.h"

namespace ridgeline {
namespace {

// Over 8, because some engines keep a more exact kernel for up to 8 rows.
constexpr int64_t kSteps = 4;
constexpr const char* kNotFinite = "some logits are not finite";

std::string_view BytesOf(const std::vector<float>& values) {
  return {reinterpret_cast<const char*>(values.data()), values.size() * sizeof(float)};
}

// A cache file is this, then the logits. It covers all that they depend on besides the digest.
size_t Checksum(const Reference& reference, const Config& config) {
  std::string inputs = Concat(config.norm_epsilon, config.head());
  for (const Token token : reference.tokens) inputs += Concat(" ", token);
  return std::hash<std::string>()(inputs) ^
         std::hash<std::string_view>()(BytesOf(reference.logits));
}

bool ReadCached(const std::filesystem::path& file, const Config& config, Reference& reference) {
  reference.logits.resize(reference.tokens.size() * reference.vocab);
  size_t checksum = 0;
  std::ifstream stream(file, std::ios::binary);
  stream.read(reinterpret_cast<char*>(&checksum), sizeof checksum);
  stream.read(reinterpret_cast<char*>(reference.logits.data()),
              std::ssize(BytesOf(reference.logits)));
  return stream && checksum == Checksum(reference, config);
}

void WriteCached(const std::filesystem::path& file, const Config& config,
                 const Reference& reference) {
  std::error_code ignored;
  std::filesystem::create_directories(file.parent_path(), ignored);
  const std::string partial = Concat(file.string(), ".", getpid());
  const size_t checksum = Checksum(reference, config);
  std::ofstream(partial, std::ios::binary)
          .write(reinterpret_cast<const char*>(&checksum), sizeof checksum)
      << BytesOf(reference.logits);
  std::filesystem::rename(partial, file, ignored);
}

template <typename... Parts>
[[noreturn]] void FailGate(const Parts&... parts) {
  throw Error(Fault::kInternal, "the correctness gate failed, so nothing was timed: ", parts...,
              "; try the other `kernels` or a wider precision, and report it if those pass");
}

// Runs batches whose first row starts with the first sequence and whose last starts with the
// second, and adds up the error in those rows. Attention is causal, so what follows them does not
// matter.
class Comparison {
 public:
  Comparison(Model& model, const Reference& reference, const Work& c,
             const std::vector<Token>& prompts)
      : model_(model), reference_(reference), case_(c), prompts_(prompts) {
    rows_ = {0};
    if (c.batch_size > 1) rows_.push_back(c.batch_size - 1);
  }

  void Forward(int64_t length) {
    const std::unique_ptr<Batch> batch = Start(length, 0);
    batch->Forward();
    for (int64_t at = 0; at < std::min(length, reference_.length); ++at) Compare(*batch, at, at);
  }

  // After a prompt longer than the sequences, the cache is cut back into them, so that the steps
  // show whether it was filled correctly.
  void Prefill(int64_t length, int64_t steps) {
    const bool longer = length > reference_.length;
    if (longer) steps = std::max<int64_t>(steps, 1);
    const int64_t cached = longer ? std::max<int64_t>(reference_.length - steps, 1) : length;
    const std::unique_ptr<Batch> batch = Start(length, std::max(steps, case_.new_tokens));
    batch->Prefill();
    if (!longer) Compare(*batch, 0, length - 1);
    if (ProducesTokens(case_.phase) && length == case_.sequence_length) {
      CheckChoices(*batch, 1);
      batch->Step();  // An engine may choose with another kernel after a step.
      CheckChoices(*batch, 2);
    }
    batch->Rewind(cached);
    for (int64_t at = cached; at < std::min(cached + steps, reference_.length); ++at) {
      std::vector<Token> next(case_.batch_size);
      for (size_t i = 0; i < rows_.size(); ++i) next[rows_[i]] = Sequence(i)[at];
      batch->SetNextTokens(next);
      batch->Step();
      Compare(*batch, 0, at);
    }
  }

  double error() const { return distance_.relative(); }

 private:
  std::span<const Token> Sequence(size_t index) const {
    return std::span(reference_.tokens).subspan(index * reference_.length, reference_.length);
  }

  std::unique_ptr<Batch> Start(int64_t length, int64_t new_tokens) {
    std::vector<Token> tokens = prompts_;
    tokens.resize(case_.batch_size * length);
    for (size_t i = 0; i < rows_.size(); ++i) {
      std::ranges::copy(Sequence(i).first(std::min(length, reference_.length)),
                        &tokens[rows_[i] * length]);
    }
    std::unique_ptr<Batch> batch =
        model_.NewBatch({case_.phase, length, case_.batch_size, new_tokens});
    batch->SetPrompts(tokens);
    return batch;
  }

  void Compare(Batch& batch, int64_t logits_at, int64_t position) {
    for (size_t i = 0; i < rows_.size(); ++i) {
      distance_.Add(
          batch.ReadLogits(rows_[i], logits_at),
          std::span(reference_.logits)
              .subspan((i * reference_.length + position) * reference_.vocab, reference_.vocab));
    }
  }

  // Has the batch choose its `count`th new token, in every row. Of equal logits, any will do.
  void CheckChoices(Batch& batch, int64_t count) const {
    batch.ChooseTokens();
    const std::vector<Token> tokens = batch.ReadNewTokens(count);
    for (int64_t row = 0; row < case_.batch_size; ++row) {
      const std::vector<float> logits = batch.ReadLogits(row, 0);
      if (!std::ranges::all_of(logits, [](float logit) { return std::isfinite(logit); }))
        FailGate(kNotFinite);
      const Token chosen = tokens.at((row + 1) * count - 1);
      const auto largest = std::ranges::max_element(logits);
      if (chosen >= 0 && chosen < std::ssize(logits) && logits[chosen] == *largest) continue;
      FailGate("row ", row, " chose token ", chosen, ", but its largest logit is token ",
               largest - logits.begin(), "'s");
    }
  }

  Model& model_;
  const Reference& reference_;
  Work case_;
  const std::vector<Token>& prompts_;
  std::vector<int64_t> rows_;  // The row that holds each sequence.
  LogitDistance distance_;
};

}  // namespace

void LogitDistance::Add(std::span<const float> actual, std::span<const float> expected) {
  if (actual.size() != expected.size()) FailGate("the engine gave ", actual.size(), " logits");
  const auto mean = [](std::span<const float> values) {
    return std::accumulate(values.begin(), values.end(), 0.0) / values.size();
  };
  const double actual_mean = mean(actual);
  const double expected_mean = mean(expected);
  for (size_t token = 0; token < expected.size(); ++token) {
    const double wanted = expected[token] - expected_mean;
    error += std::pow(actual[token] - actual_mean - wanted, 2);
    spread += wanted * wanted;
  }
}

double LogitDistance::relative() const { return error == 0 ? 0 : std::sqrt(error / spread); }

Reference ObtainReference(const Weights& weights, const Tokenizer* tokenizer,
                          const std::filesystem::path& cache, const std::string& digest) {
  const Config& config = weights.config();
  Reference reference{.length = std::min(kGateLength, config.shape.context),
                      .vocab = config.shape.vocab};
  reference.tokens = SyntheticPrompts(tokenizer, reference.vocab, 2, reference.length);
  const bool cached = !cache.empty() && !digest.empty();
  if (cached && ReadCached(cache / digest, config, reference)) return reference;
  reference.logits = ReferenceLogits(weights, reference.tokens, reference.length);
  if (cached) WriteCached(cache / digest, config, reference);
  return reference;
}

double LogitError(Model& model, const Reference& reference, const Work& c,
                  const std::vector<Token>& prompts) {
  Comparison comparison(model, reference, c, prompts);
  if (c.phase == Phase::kForward) {
    comparison.Forward(c.sequence_length);
    if (c.sequence_length < reference.length) comparison.Forward(reference.length);
  } else {
    const int64_t steps = ProducesTokens(c.phase) ? kSteps : 0;
    comparison.Prefill(c.sequence_length, steps);
    const int64_t within = std::max<int64_t>(reference.length - steps, 1);
    if (c.sequence_length != within) comparison.Prefill(within, steps);
  }
  return comparison.error();
}

double ToleranceOf(Precision precision) {
  if (precision == Precision::kFp32) return 1e-4;
  if (precision == Precision::kBf16) return 0.2;
  return precision == Precision::kInt8 ? 0.15 : 0.05;
}

void CheckLogitError(double error, Precision precision, const std::string& what) {
  const double tolerance = ToleranceOf(precision);
  if (std::isnan(error)) FailGate(kNotFinite);
  if (error > tolerance)
    FailGate(what, " is ", error, ", and ", Name(precision), " allows ", tolerance);
}

}  // namespace ridgeline
