#include "runner/sdk/gate.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "model/error.h"
#include "runner/sdk/phases.h"

namespace ridgeline {
namespace {

// Over 8, because some engines keep a more exact kernel for up to 8 rows.
constexpr int64_t kSteps = 4;
// Scores of a router tie if they lie within this many tolerances of their standard deviation.
constexpr double kTolerancesInATie = 3;
constexpr const char* kNotFinite = "some logits are not finite";

template <typename... Parts>
[[noreturn]] void FailGate(const Parts&... parts) {
  throw Error(Fault::kInternal, "the correctness gate failed, so nothing was timed: ", parts...,
              "; try the other `kernels` or a wider precision, and report it if those pass");
}

// One batch, whose first row starts with the first sequence and whose last starts with the second.
// Attention is causal, so what follows them does not matter.
class Comparison {
 public:
  Comparison(Model& model, RightLogits& reference, const Work& work, std::vector<Token> prompts)
      : reference_(reference),
        work_(work),
        experts_(reference.architecture(), work.batch_size, work.positions()) {
    if (work.batch_size > 1) rows_.push_back(work.batch_size - 1);
    prompts.resize(work.batch_size * work.prompt_end());
    for (size_t i = 0; i < rows_.size(); ++i) {
      std::ranges::copy(Sequence(i).first(std::min(work.prompt_end(), reference.length())),
                        &prompts[rows_[i] * work.prompt_end()]);
    }
    batch_ = StartBatch(model, work, prompts, &experts_);
    batch_->Extend(work.sequence_length);
  }

  void Forward() {
    for (int64_t at = 0; at < std::min(work_.sequence_length, reference_.length()); ++at)
      Keep(at, at);
  }

  // After a prompt longer than the sequences, the cache is cut back into them, so that the steps
  // show whether it was filled correctly.
  void PrefillAndStep(int64_t steps) {
    const bool longer = work_.prompt_end() > reference_.length();
    const int64_t cached =
        longer ? std::max<int64_t>(reference_.length() - steps, 1) : work_.prompt_end();
    if (!longer) Keep(0, cached - 1);
    if (TraitsOf(work_.phase).makes_tokens) {
      batch_->ChooseTokens();
      CheckChoices(work_.prompt_end());
      batch_->Step();  // An engine may choose with another kernel after a step.
      CheckChoices(work_.prompt_end() + 1);
    }
    batch_->Rewind(cached);
    for (int64_t at = cached; at < std::min(cached + steps, reference_.length()); ++at) {
      std::vector<Token> next(work_.batch_size);
      for (size_t i = 0; i < rows_.size(); ++i) next[rows_[i]] = Sequence(i)[at];
      batch_->SetTokens(at, next);
      TraitsOf(work_.phase).makes_tokens ? batch_->Step() : batch_->Extend(1);
      Keep(0, at);
    }
  }

  LogitDistance Distance(double tolerance) {
    batch_.reset();
    const LogitDistance distance = DistanceFrom(reference_.logits());
    const Architecture& model = reference_.architecture();
    if (model.expert_layers() == 0 || !(distance.relative() > tolerance)) return distance;
    Routing theirs(model, 2, reference_.length());
    for (int64_t layer = 0; layer < model.layers; ++layer) {
      for (int64_t i = 0; i < std::ssize(rows_); ++i) {
        for (int64_t at = 0; at < std::min(reference_.length(), work_.positions()); ++at)
          theirs.Set(layer, i, at, experts_.At(layer, rows_[i], at).data());
      }
    }
    return DistanceFrom(reference_.Following(theirs, kTolerancesInATie * tolerance));
  }

 private:
  std::span<const Token> Sequence(size_t index) const {
    return std::span(reference_.tokens()).subspan(index * reference_.length(), reference_.length());
  }

  void Keep(int64_t logits_at, int64_t position) {
    for (size_t i = 0; i < rows_.size(); ++i)
      kept_.emplace_back(i * reference_.length() + position,
                         batch_->ReadLogits(rows_[i], logits_at));
  }

  LogitDistance DistanceFrom(std::span<const float> right) const {
    const int64_t vocab = reference_.architecture().vocab;
    LogitDistance distance;
    for (const auto& [place, logits] : kept_)
      distance.Add(logits, right.subspan(place * vocab, vocab));
    return distance;
  }

  // Of the token that every row has just chosen. Of equal logits, any will do.
  void CheckChoices(int64_t position) const {
    const std::vector<Token> tokens = batch_->ReadTokens(position, 1);
    for (int64_t row = 0; row < work_.batch_size; ++row) {
      const std::vector<float> logits = batch_->ReadLogits(row, 0);
      if (!std::ranges::all_of(logits, [](float logit) { return std::isfinite(logit); }))
        FailGate(kNotFinite);
      const Token chosen = tokens.at(row);
      const auto largest = std::ranges::max_element(logits);
      if (chosen >= 0 && chosen < std::ssize(logits) && logits[chosen] == *largest) continue;
      FailGate("row ", row, " chose token ", chosen, ", but its largest logit is token ",
               largest - logits.begin(), "'s");
    }
  }

  RightLogits& reference_;
  Work work_;
  Routing experts_;
  std::vector<int64_t> rows_ = {0};  // The row that holds each sequence.
  std::unique_ptr<Batch> batch_;
  std::vector<std::pair<size_t, std::vector<float>>> kept_;  // By their place among the tokens.
};

// The same kind of work, with a prompt that ends at `end`.
Work EndingAt(Work work, int64_t end) {
  work.cached_tokens = work.cached_tokens > 0 ? end / 2 : 0;
  work.sequence_length = end - work.prompt_start();
  return work;
}

// Decode's prefill is not timed, so a long one need not be checked whole. The cache keeps its size.
Work WithShortPrompt(Work work) {
  const int64_t cut = work.sequence_length - kMostQueriesAtOnce;
  if (work.phase != Phase::kDecode || cut <= 0) return work;
  work.sequence_length -= cut;
  work.new_tokens += cut;
  return work;
}

double ToleranceOf(Precision precision) {
  switch (precision) {
    case Precision::kFp32:
      return 1e-4;
    case Precision::kTf32:
    case Precision::kFp16:
      return 0.05;
    case Precision::kInt8:
    case Precision::kQ8_0:
    case Precision::kQ4_0:
    case Precision::kQ4KM:
      return 0.15;
    case Precision::kBf16:
      break;
  }
  return 0.2;
}

double ToleranceOf(KvType type) {
  switch (type) {
    case KvType::kFp32:
      return ToleranceOf(Precision::kFp32);
    case KvType::kFp16:
      return ToleranceOf(Precision::kFp16);
    case KvType::kQ8_0:
      return ToleranceOf(Precision::kQ8_0);
    case KvType::kBf16:
      break;
  }
  return ToleranceOf(Precision::kBf16);
}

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

double LogitError(Model& model, RightLogits& reference, const Work& c,
                  const std::vector<Token>& prompts, const Formats& formats) {
  LogitDistance total;
  const auto compare = [&](Work work) {
    const bool forward = work.phase == Phase::kForward;
    const bool longer = work.prompt_end() > reference.length();
    const int64_t steps = TraitsOf(work.phase).makes_tokens ? kSteps : longer && !forward ? 1 : 0;
    work.new_tokens = std::max(work.new_tokens, steps);
    Comparison comparison(model, reference, work, prompts);
    forward ? comparison.Forward() : comparison.PrefillAndStep(steps);
    const LogitDistance distance = comparison.Distance(ToleranceOf(formats));
    total = {total.error + distance.error, total.spread + distance.spread};
  };
  compare(WithShortPrompt(c));
  const int64_t within =
      std::max<int64_t>(reference.length() - (TraitsOf(c.phase).makes_tokens ? kSteps : 0), 1);
  if (c.phase == Phase::kForward ? c.prompt_end() < within : c.prompt_end() != within)
    compare(EndingAt(c, within));
  return total.relative();
}

double ToleranceOf(const Formats& formats) {
  return std::max(ToleranceOf(formats.precision), ToleranceOf(formats.kv_type));
}

void CheckLogitError(double error, const Formats& formats, const std::string& what) {
  const double tolerance = ToleranceOf(formats);
  if (std::isnan(error)) FailGate(kNotFinite);
  if (error <= tolerance) return;
  const bool by_cache = tolerance > ToleranceOf(formats.precision);
  FailGate(
      what, " is ", error, ", and ",
      by_cache ? Concat("a KV cache in ", Name(formats.kv_type)) : Concat(Name(formats.precision)),
      " allows ", tolerance);
}

}  // namespace ridgeline
