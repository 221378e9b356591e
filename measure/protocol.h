#pragma once

#include <cstdint>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "measure/ceilings.h"
#include "measure/matmul.h"
#include "measure/profile.h"
#include "measure/sampling.h"
#include "measure/setup.h"
#include "model/error.h"
#include "model/text/tokenizer.h"

// The pipe protocol between an agent and a runner: one JSON object a line, whose "type" is the
// struct's kType and whose other keys are its fields. The agent writes one request to the runner's
// stdin, then reads events from its stdout until Done or Failed. The runner exits when stdin
// closes, and after it has reported Fault::kEngineLost.
//
// Other people's runners need only Describe, Load, Score, Start and Run. Those are public, and
// docs/runners.md is their contract.
namespace ridgeline::protocol {

inline constexpr int64_t kPublicVersion = 1;

// Answered by Described.
struct Describe {
  static constexpr std::string_view kType = "describe";
};

// Runs a tiny model on the device and checks its logits, which finding a device does not prove.
struct Check {
  static constexpr std::string_view kType = "check";
  Setup setup;
};

struct ModelSource {
  std::string folder;  // Or a GGUF file; if empty, random weights from `shape` and `seed`.
  Architecture shape;
  uint64_t seed = 0;
  std::string digest;
  bool has_placeholder_tokens = false;  // Of a GGUF file that Ridgeline wrote. It is never sent.

  bool operator==(const ModelSource&) const = default;
};

// Must come before the requests below, which use its model.
struct Load {
  static constexpr std::string_view kType = "load";
  ModelSource model;
  Setup setup;
  std::string reference_cache;            // A folder for the correctness gate. May be empty.
  std::string workload = kModelWorkload;  // The matmul workload has no model.

  bool narrates = false;  // It is answered by Loaded, and Progressed may come until the next.
  bool quality = false;   // Loaded is to have a perplexity.

  std::string engine;      // Empty for Ridgeline's own.
  bool as_stored = false;  // The set-up's precision means nothing: the file or the engine decides.
  // If that many are above 0, it proposes tokens for the model to check, in the generate phase.
  ModelSource draft;
  int64_t draft_tokens = 0;
  Architecture named_shape;  // What the model's name stands for, even if it could not be had.
  std::string prompts;   // The label of the file that Prompts will bring. Empty if there is none.
  std::string settings;  // Those that the process was started with. It is never sent.

  bool operator==(const Load&) const = default;
};

// A part of the user's file of prompts, for the serve phase. It comes before Prepare.
struct Prompts {
  static constexpr std::string_view kType = "prompts";
  std::string text;
  bool is_first = false;
};

// Names the cases that the next two requests mean, and runs any reference pass that they need.
struct Prepare {
  static constexpr std::string_view kType = "prepare";
  std::vector<Work> cases;
  std::vector<MatmulCase> matmuls;  // In place of `cases`, if that workload is loaded.
  Sampling sampling;                // For its warm-up.
};

// Times a case, after the gate and the warm-up if it has not had them. Answered by Sampled or, if
// the case fails, by Ended. The device is then idle, and the agent may stop the process.
struct Turn {
  static constexpr std::string_view kType = "turn";
  size_t index = 0;
  int64_t round = 0;
  int64_t runs = 0;
  bool renews = false;  // It gets new buffers even if it had the last turn, unless that is slow.
  double settle_seconds = 0;  // Of untimed runs first, for a device whose power limit has changed.
};

// Ends a case. Answered by Ended.
struct Conclude {
  static constexpr std::string_view kType = "conclude";
  size_t index = 0;
  // Either adds untimed runs: a traced one, or a window this long for the energy counters.
  bool profile = false;
  double energy_window_seconds = 0;
  double settle_seconds = 0;  // As in Turn.
};

// The whole of a case of the serve phase, in place of those two. Answered by Served, by a Sampled
// that has no samples, and by Ended; or by Ended alone if it fails.
struct Serve {
  static constexpr std::string_view kType = "serve";
  size_t index = 0;
  Sampling sampling;
  double limit_seconds = 0;
  bool reads_energy = false;
  std::map<std::string, double> stop_above;  // As in a sweep.
};

// Takes one sample of one of Calibrate's probes, whose buffers stay for the next. It must have no
// model. Answered by Probed.
struct ProbeTurn {
  static constexpr std::string_view kType = "probe_turn";
  Setup setup;
  std::vector<MemoryLevel> levels;
  std::string ceiling;
  std::string probe;
};

// Runs the ceiling probes. It must have no model. Answered by Probed.
struct Calibrate {
  static constexpr std::string_view kType = "calibrate";
  Setup setup;
  std::vector<MemoryLevel> levels;
  int64_t passes = 1;
  std::string arithmetic;  // If given, only its products are probed, where the device has it.
};

// Runs a case once with each operator in a range of its name, for a vendor's profiler.
struct Mark {
  static constexpr std::string_view kType = "mark";
  Work work;
};

// Continues a text greedily. Answered by Generated.
struct Generate {
  static constexpr std::string_view kType = "generate";
  std::string prompt;
  int64_t new_tokens = 0;
};

// Trains on the same sequences several times, for comparison with other programs. Answered by a
// Trained for each step.
struct Train {
  static constexpr std::string_view kType = "train";
  Work work;
  std::vector<Token> tokens;  // [batch_size, sequence_length]
  int64_t steps = 0;
};

// Runs a case once on given prompts and writes its logits to a file as raw fp32, for comparison
// with other programs: [batch_size, positions, vocab], where forward has every position, and the
// other phases the prefill's and then each step's.
struct WriteLogits {
  static constexpr std::string_view kType = "write_logits";
  Work work;
  std::vector<Token> prompts;  // [batch_size, prompt_end()]
  std::string path;
};

// Takes given tokens through the work's phase, and writes the logits of the first and the last
// sequence to a file as raw fp32: [2, positions, vocab]. Forward has every position, and the other
// phases the prompt's last and then one for each of `new_tokens`.
struct Score {
  static constexpr std::string_view kType = "score";
  Work work;
  std::vector<Token> tokens;  // [batch_size, positions()]
  std::string path;
};

// Does the untimed part of a case, for the requests to Run that follow.
struct Start {
  static constexpr std::string_view kType = "start";
  Work work;
  std::vector<Token> tokens;  // [batch_size, prompt_end()]
};

// Answered by Ran.
struct Run {
  static constexpr std::string_view kType = "run";
};

using Request = std::variant<Describe, Check, Load, Calibrate, Generate, WriteLogits, Prepare, Turn,
                             Conclude, ProbeTurn, Score, Start, Run, Serve, Mark, Train, Prompts>;

struct Described {
  static constexpr std::string_view kType = "described";
  std::vector<Backend> backends;
  int64_t version = 0;  // Of the public protocol, if it speaks that.
  int own_version = 1;  // kProtocolVersion, of one of Ridgeline's own programs.
};

// How far a long reading of the weights has come.
struct Progressed {
  static constexpr std::string_view kType = "progressed";
  std::string activity;
  double share = 0;
};

// The last words of an engine's server. It may come at any time, and answers nothing.
struct Printed {
  static constexpr std::string_view kType = "printed";
  std::string words;
};

struct Loaded {
  static constexpr std::string_view kType = "loaded";
  std::string blocks;  // As BlocksText, in GGUF's precisions.
  std::optional<double> perplexity;
  std::map<std::string, double> conditions;  // For each of the model's results.
  // Where and how another runner really holds the model.
  std::string backend;
  std::string precision;
  std::optional<bool> replayed;  // Whether it launches passes as recorded graphs.
};

// What a server showed once it was started for the cases.
struct Prepared {
  static constexpr std::string_view kType = "prepared";
  std::string engine_version;
  std::vector<std::string> flags;
  std::string ledger;  // As LedgerText, if the engine has split the model.
  std::map<std::string, double> conditions;
  std::optional<double> perplexity;
};

struct Ran {
  static constexpr std::string_view kType = "ran";
  double seconds = 0;
  // Within that time, over all sequences.
  int64_t prompt_tokens = 0;
  int64_t new_tokens = 0;
  std::optional<int64_t> peak_memory_bytes;  // On a GPU.
  // What a draft proposed, and how many of those were kept.
  int64_t drafted_tokens = 0;
  int64_t accepted_tokens = 0;
  bool was_queued = false;  // A server took the sequences after one another.
  // Of one sequence, where a server cannot be held to the case's lengths. Else 0.
  int64_t counted_length = 0;
  int64_t counted_new_tokens = 0;
};

struct Sampled {
  static constexpr std::string_view kType = "sampled";
  size_t index = 0;
  std::vector<Sample> samples;  // None if the round spanned a suspend, and will be repeated.
  double run_seconds = 0;       // Of its latest run, timed or not. 0 if it has had none.
  std::optional<int64_t> peak_memory_bytes;  // During these runs.
  double cpu_seconds = 0;
  double wall_seconds = 0;
  std::map<std::string, double> conditions;  // As in Ended. Only the first turn has them.
};

struct Served {
  static constexpr std::string_view kType = "served";
  std::vector<ServedRequest> requests;  // Those after the ramp-up, and any other that failed.
  double requests_per_sec = 0;          // Of those that succeeded.
  std::optional<double> itl_p99_s;
  std::optional<double> percentile_needs_s;  // If that is over the limit.
  std::vector<std::string> flags;
  std::map<std::string, double> conditions;
};

// A window that spans a suspend is opened again.
struct WindowOpened {
  static constexpr std::string_view kType = "window_opened";
};
struct WindowClosed {
  static constexpr std::string_view kType = "window_closed";
  double seconds = 0;
  int64_t tokens = 0;
};

struct Probed {
  static constexpr std::string_view kType = "probed";
  std::vector<ProbeSample> samples;
};

struct Failed {
  static constexpr std::string_view kType = "failed";
  Fault fault = Fault::kInternal;
  std::string message;
};

struct Ended {
  static constexpr std::string_view kType = "ended";
  size_t index = 0;
  std::optional<Failed> failure;
  std::optional<double> logit_error;
  std::optional<Profile> profile;
  std::map<std::string, double> conditions;
  std::set<std::string> flags;
};

struct Generated {
  static constexpr std::string_view kType = "generated";
  std::vector<Token> prompt_tokens;
  std::vector<Token> new_tokens;
  std::string text;  // Of the new tokens.
};

struct Trained {
  static constexpr std::string_view kType = "trained";
  double loss = 0;
  double gradient_norm = 0;
  bool skipped = false;  // Its gradients overflowed, and the loss's scale was lowered.
};

struct Done {
  static constexpr std::string_view kType = "done";
};

using Event =
    std::variant<Described, Sampled, WindowOpened, WindowClosed, Ended, Probed, Generated, Done,
                 Failed, Progressed, Loaded, Prepared, Ran, Served, Trained, Printed>;

// One line, with its newline. Bytes that are not UTF-8 become U+FFFD.
std::string Encode(const Request& request);
std::string Encode(const Event& event);

// Both throw Error for a line that is not such a message.
Request DecodeRequest(std::string_view line);
Event DecodeEvent(std::string_view line);

}  // namespace ridgeline::protocol
