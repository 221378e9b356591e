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
#include "measure/setup.h"
#include "measure/work.h"
#include "model/tensor_source.h"
#include "model/text/tokenizer.h"

// What an engine implements to become a runner. Nothing here is thread-safe, and every call may
// throw Error. Calls may only enqueue work on the device, unless they return values from it.
namespace ridgeline {

// The buffers of one case on the device: `batch_size` sequences, their KV cache and their logits.
//
// Call SetPrompts first. Then, for the forward phase, call Forward. For the others call Prefill,
// and then any number of times ChooseTokens or SetNextTokens, followed by Step.
class Batch {
 public:
  virtual ~Batch() = default;

  // Copies [batch_size, sequence_length] tokens from the host.
  virtual void SetPrompts(std::span<const Token> tokens) = 0;
  // Computes logits for every position of the prompts, with no KV cache.
  virtual void Forward() = 0;
  // Refills the KV cache from the prompts and computes logits for their last position.
  virtual void Prefill() = 0;
  // Makes the largest of each sequence's latest logits its next token.
  virtual void ChooseTokens() = 0;
  // Gives each sequence its next token.
  virtual void SetNextTokens(std::span<const Token> tokens) = 0;
  // Appends the next tokens to the KV cache and computes their logits.
  virtual void Step() = 0;
  // Cuts the KV cache back to `length` positions. The token at that position is the next again.
  virtual void Rewind(int64_t length) = 0;

  // The first `count` tokens after the prompts, as [batch_size, count].
  virtual std::vector<Token> ReadNewTokens(int64_t count) = 0;
  // The latest logits of one sequence. `position` is 0, except after Forward.
  virtual std::vector<float> ReadLogits(int64_t row, int64_t position) = 0;
  // Returns when the device has finished all work.
  virtual void Synchronize() = 0;
  // Appends a span for each operator from now on, until it is given null. The spans are complete
  // after Synchronize.
  virtual void TraceInto(std::vector<Span>* spans) = 0;

  // Whether the first run also does one-off work, such as compiling shaders or capturing graphs.
  virtual bool NeedsRehearsal() const { return false; }
};

// Weights on a device, ready to run. Must outlive its batches.
class Model {
 public:
  virtual ~Model() = default;
  virtual std::unique_ptr<Batch> NewBatch(const Work& c) = 0;

  // The most device memory held since the reset. Nothing on the CPU, where the process's counts.
  virtual void ResetPeakDeviceMemory() {}
  virtual std::optional<int64_t> PeakDeviceMemoryBytes() { return std::nullopt; }
};

// The device that `setup` names. Throws Error if it is gone or lacks the precision.
EngineDevice DeviceFor(const Backend& backend, const Setup& setup);

class Engine {
 public:
  virtual ~Engine() = default;
  // The back ends that it was built for, with the devices that each finds on this machine.
  virtual std::vector<Backend> Backends() = 0;
  virtual std::unique_ptr<Model> Load(const Weights& weights, const Setup& setup) = 0;
  // The fastest kernels that the engine has for compute, for a launch and for reading each level,
  // whichever kernels the setup names.
  virtual std::vector<Probe> Probes(const Setup& setup, std::span<const MemoryLevel> levels) = 0;
  // For the matmul workload, which an engine need not have. `operands` must outlive it.
  virtual std::unique_ptr<Multiplier> NewMultiplier(const Setup& setup, const Operands& operands);
};

}  // namespace ridgeline
