#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "measure/columns.h"
#include "measure/work.h"

// The table of keys: all that tells one case from another. The sweep parser, leases, the pipe
// protocol, results, filters, pairing, grouping and prediction read it, and name no key that they
// need not understand.
namespace ridgeline {

struct Key {
  // A set-up is what one runner process holds. A case is a set-up and its work.
  enum class Part { kSetup, kWork };
  enum class Workloads { kAll, kModels, kMatmul };

  // In `results`. The field of the wire's Setup or Work has this name too, if there is one.
  std::string_view column;
  Part part = Part::kWork;
  std::string_view sweep_key;  // Empty if no sweep sets it.
  // The key that it may differ with, if only because that one does.
  std::string_view follows;

  // Its values are one of `words`, or else counts, of which 0 stands for "does not apply".
  std::span<const std::string_view> words;
  int64_t least = 1;
  int64_t most = 0;
  bool takes_names = false;   // Or else names that agents know. Its fallback is stored as empty.
  bool takes_all = false;     // The word "all", which is 0.
  std::string_view fallback;  // As a sweep would write it. Empty if a sweep must give it.
  bool is_optional = false;   // It has neither: its field is then empty.
  int64_t Work::* count = nullptr;
  double Work::* rate = nullptr;  // Its values are then real numbers, from 0.001 to `most`.
  bool adds_positions = false;    // Beyond `sequence_length`.

  Workloads workloads = Workloads::kModels;
  bool (*applies)(Phase) = [](Phase) { return true; };
};

// In the order in which a sweep's lists multiply, from the outermost.
std::span<const Key> Keys();
const Key* FindKey(std::string_view column);

// The counts of Work, as tables show them: the length and the batch first.
const std::vector<const Key*>& CountKeys();

// The fallback of a key that is usually off, and is then stored as empty or 0.
inline constexpr const char* kNone = "none";

// A plan's `threads`, for one on each physical core.
inline constexpr int64_t kPhysicalCores = -1;

// It reads how well a device is, and gives no rows of results.
inline constexpr const char* kHealthWorkload = "health";

inline constexpr const char* kOwnEngine = "ridgeline";
// Of an engine: 1 to 40 letters, digits, dots, dashes and underscores, that start with no mark.
bool IsPlainName(std::string_view name);
// Of a result whose engine chose the precision, and did not say which.
inline constexpr const char* kPrecisionUnknownFlag = "precision-unknown";
// Of one whose engine may keep weights off the GPU, whose roof then says nothing.
inline constexpr const char* kPartlyOnCpuFlag = "maybe-partly-on-cpu";

// Of one whose card has no runner for its own back end, so that Vulkan gave its ceilings.
inline constexpr const char* kVulkanCeilingsFlag = "vulkan-ceilings";
// Of one that is longer than a window of which the model's header does not say which layers have
// it.
inline constexpr const char* kWindowUnknownFlag = "window-unknown";
// Of one whose engine spans cards.
inline constexpr const char* kSeveralGpusFlag = "several-gpus";

// Of one whose requests arrived faster than they were served.
inline constexpr const char* kOverloadedFlag = "overloaded";

// Of one whose load was ended early, since it was plainly above a limit.
inline constexpr const char* kCutShortFlag = "cut-short";
// Of one whose engine's build leaves vector instructions of the CPU unused.
inline constexpr const char* kMissingInstructionsFlag = "missing-instructions";

// Of one whose server proposed tokens by itself, so that a step gave several.
inline constexpr const char* kSpeculativeFlag = "speculative";
// Of one whose server took a batch's requests after one another.
inline constexpr const char* kQueuedFlag = "queued";
// Of one whose streams came in bursts, and so do not tell when their tokens were made.
inline constexpr const char* kBufferedFlag = "buffered";

// The conditions of a result whose engine keeps its cache in a type that nothing tells, and whose
// server took no more than so many requests at once.
inline constexpr const char* kKvTypeUnknown = "kv_type_unknown";
inline constexpr const char* kMostAtOnce = "most_requests_at_once";

// Of one whose lengths are means of its requests'. If a server counted them, these conditions have
// them, and the last has all of a prompt, with what came before the user's new words.
inline constexpr const char* kMeanLengthsFlag = "mean-lengths";
inline constexpr const char* kCountedLength = "counted_sequence_length";
inline constexpr const char* kCountedNewTokens = "counted_new_tokens";
inline constexpr const char* kWholePrompt = "whole_prompt_tokens";
// The condition with the share of prompt tokens that the server had been sent before.
inline constexpr const char* kRepeatedFraction = "repeated_fraction";

// The values of `ceiling_basis`.
inline constexpr const char* kMeasuredBasis = "measured";
inline constexpr const char* kLikeDeviceBasis = "like-device";
inline constexpr const char* kDatasheetBasis = "datasheet";

// The key of a sweep, and the field of a Setup, that asks for a perplexity.
inline constexpr const char* kMeasuresQuality = "quality";

// What one request adds to a column of the serve phase: its TTFT, its TPOT or else its latency.
double RequestSeconds(std::string_view column, double latency_s, double ttft_s, int64_t tokens);

// Of a model's cases: the last two leave out the workload, and what only matmul has.
Columns CaseColumns();
Columns SetupColumns();
Columns WorkColumns();

// Drops these, and the keys that follow them.
Columns Without(Columns columns, const Columns& dropped);

// `first`, and then those of `rest` that it lacks, so that a released order outlasts a new key.
Columns Union(Columns first, const Columns& rest);

}  // namespace ridgeline
