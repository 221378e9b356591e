#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "measure/ceilings.h"
#include "measure/matmul.h"
#include "measure/profile.h"
#include "measure/protocol.h"
#include "measure/setup.h"
#include "measure/work.h"
#include "model/routing.h"
#include "model/tensor_source.h"
#include "model/text/tokenizer.h"

// What an engine implements to become a runner. Nothing here is thread-safe, and every call may
// throw Error. Calls may only enqueue work on the device, unless they return values from it.
namespace ridgeline {

// The buffers of one case on the device: `batch_size` sequences with room for the work's positions,
// their KV cache and their logits. At first the sequences are empty.
//
// A prefill, a prefill at depth and a decode step are all Extend. In the forward phase, which needs
// no KV cache, it takes whole sequences.
class Batch {
 public:
  virtual ~Batch() = default;

  // Copies [batch_size, some] tokens from the host, to stand from `position` on.
  virtual void SetTokens(int64_t position, std::span<const Token> tokens) = 0;
  // Appends the next `count` tokens of each sequence, and computes logits: for the last of them or,
  // in the forward phase, for all. Only the work's `sequence_length` and 1 need be fast.
  virtual void Extend(int64_t count) = 0;
  // Cuts the sequences back to `length` positions. The tokens after those stay set.
  virtual void Rewind(int64_t length) = 0;
  // Makes the largest of each sequence's latest logits its next token.
  virtual void ChooseTokens() = 0;
  // A decode step, which an engine may run as one.
  virtual void Step() {
    Extend(1);
    ChooseTokens();
  }

  // Extend, for up to one more than kMostDraftTokens. It gives the token that the model would
  // choose after each: [batch_size, count].
  virtual std::vector<Token> ExtendAndChoose(int64_t count) = 0;
  // [batch_size, count], from `position` on.
  virtual std::vector<Token> ReadTokens(int64_t position, int64_t count) = 0;
  // The latest logits of one sequence. `position` is 0, except in the forward phase.
  virtual std::vector<float> ReadLogits(int64_t row, int64_t position) = 0;
  // From now on, until it is given null, Extend also writes there which experts it used.
  virtual void LogExpertsInto(Routing*) {}
  // Returns when the device has finished all work.
  virtual void Synchronize() = 0;
  // Appends a span for each operator until it is given null. Synchronize completes the spans.
  virtual void TraceInto(std::vector<Span>* spans) = 0;

  // Whether the first run also does one-off work, such as compiling shaders or capturing graphs.
  virtual bool NeedsRehearsal() const { return false; }
};

// Weights on a device, ready to run. Must outlive its batches.
class Model {
 public:
  virtual ~Model() = default;
  virtual std::unique_ptr<Batch> NewBatch(const Work& c) = 0;

  // How it holds the weights, where the set-up does not tell: as AsStored reads them.
  virtual std::map<std::string, double> Conditions() const { return {}; }
  // Whether any timed pass of the work is launched as a recorded graph.
  virtual bool Replays(const Work&) const { return false; }
};

// Weights in fp32, with their gradients and the state of AdamW.
class Trainer {
 public:
  static constexpr double kLearningRate = 1e-5;  // AdamW's other settings are PyTorch's defaults.

  virtual ~Trainer() = default;
  // `tokens` is [sequences, some]. Each is to predict the next.
  virtual void SetTokens(std::span<const Token> tokens, int64_t sequences) = 0;
  // Of every position, from a forward pass alone.
  virtual std::vector<float> Logits() = 0;
  // Forward, backward and the update. Returns once the device has finished.
  virtual void Step() = 0;
  virtual protocol::Trained LatestStep() = 0;
};

// The device that `setup` names. Throws Error if it is gone or lacks the precision.
EngineDevice DeviceFor(const Backend& backend, const Setup& setup);

// Throws Error unless the KV cache is to have the precision's own type.
void RequireOwnKvType(const Setup& setup);

class Engine {
 public:
  virtual ~Engine() = default;
  // The back ends that it was built for, with the devices that each finds on this machine.
  virtual std::vector<Backend> Backends() = 0;
  virtual std::unique_ptr<Model> Load(const TensorSource& weights, const Setup& setup) = 0;
  // The fastest kernels that the engine has for compute, for a launch and for reading each level,
  // whichever kernels the setup names.
  // With an `arithmetic` of measure/ceilings.h, only products in that, or none if the device lacks
  // it. On the CPU, the program `probe` has them.
  virtual std::vector<Probe> Probes(const Setup& setup, std::span<const MemoryLevel> levels,
                                    std::string_view arithmetic);

  // Whether a launch can cost less within a graph, so that results are to say how theirs were made.
  virtual bool HasGraphs() const { return false; }
  // In fp16 and bf16, it trains in mixed precision. An engine need not have it.
  virtual std::unique_ptr<Trainer> NewTrainer(const TensorSource& weights, const Setup& setup);
  // The most device memory held since the reset. Nothing on the CPU, where the process's counts.
  virtual void ResetPeakDeviceMemory() {}
  virtual std::optional<int64_t> PeakDeviceMemoryBytes() { return std::nullopt; }
  // For the matmul workload, which an engine need not have. `operands` must outlive it.
  virtual std::unique_ptr<Multiplier> NewMultiplier(const Setup& setup, const Operands& operands);
};

}  // namespace ridgeline
