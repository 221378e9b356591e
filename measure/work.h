#pragma once

#include <algorithm>
#include <array>
#include <compare>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "measure/phase.h"
#include "model/architecture.h"

namespace ridgeline {

// Of all that Ridgeline's programs say to each other, through pipes and over gRPC. A reader drops
// what it does not know, so this rises whenever a case can ask for something new.
inline constexpr int kProtocolVersion = 2;

// A model's workload is its family, except in requests, where this one stands for every model.
inline constexpr const char* kModelWorkload = "gpt2";
inline constexpr const char* kMatmulWorkload = "matmul";

enum class Precision { kFp32, kTf32, kFp16, kBf16, kInt8, kQ8_0, kQ4_0, kQ4KM };
enum class Kernels { kTuned, kPlain };

// The words that sweeps, the wire and results use, in the order of the enumerators.
inline constexpr std::array<std::string_view, 8> kPrecisionNames = {
    "fp32", "tf32", "fp16", "bf16", "int8", "q8_0", "q4_0", "q4_k_m"};
inline constexpr std::array<std::string_view, 2> kKernelsNames = {"tuned", "plain"};

inline constexpr const char* kPretrained = "pretrained";
inline constexpr const char* kRandom = "random";
inline constexpr std::array<std::string_view, 2> kWeightsNames = {kPretrained, kRandom};

std::string_view Name(Precision precision);
std::string_view Name(Kernels kernels);

// Whether it is in the list above. Another engine may run a file in any other.
bool IsOwnPrecision(std::string_view name);

// Each throws Error for a word that is not in its list above.
Precision ParsePrecision(std::string_view name);
Kernels ParseKernels(std::string_view name);

// What differs between the cases of one lease: the work of one timed run on a loaded model.
struct Work {
  Phase phase = Phase::kForward;
  int64_t sequence_length = 0;
  int64_t batch_size = 0;
  int64_t new_tokens = 0;  // 0 unless the phase produces tokens.

  int64_t cached_tokens = 0;  // In the KV cache before a prefill, or shared by all requests.
  double request_rate = 0;    // Random arrivals a second. 0 keeps `batch_size` requests in flight.
  int64_t turns = 0;          // The requests of a conversation. 0 for none.

  // The positions between which each sequence has its `sequence_length` tokens.
  int64_t prompt_start() const { return cached_tokens; }
  int64_t prompt_end() const { return prompt_start() + sequence_length; }
  int64_t positions() const {
    return prompt_start() + std::max<int64_t>(turns, 1) * (sequence_length + new_tokens);
  }

  auto operator<=>(const Work&) const = default;
};

inline constexpr int64_t kMostDraftTokens = 32;

// The tokens that one `latency_s` stands for.
int64_t TokensPerLatency(const Work& c);

// What a run's time is divided by to give `latency_s`: decode reports its mean step.
int64_t StepsPerRun(const Work& c);

// If the case does not fit the model's context, says by how much.
std::optional<std::string> ContextOverflow(const Work& c, const Architecture& shape);

}  // namespace ridgeline
