#include "runner/torch/torch_model.h"

#include <ATen/ops/from_blob.h>
#include <ATen/ops/zeros.h>

#include <map>
#include <utility>

#include "runner/torch/graph.h"
#include "runner/torch/torch_errors.h"

namespace ridgeline {
namespace {

at::Tensor HostTensor(std::span<const Token> tokens) {
  return at::from_blob(const_cast<Token*>(tokens.data()), {std::ssize(tokens)}, at::kInt);
}

template <typename T>
std::vector<T> ToVector(const at::Tensor& tensor) {
  std::vector<T> values(tensor.numel());
  at::from_blob(values.data(), tensor.sizes(), c10::CppTypeToScalarType<T>::value).copy_(tensor);
  return values;
}

class TorchBatch : public Batch {
 public:
  TorchBatch(Graph& graph, Processor& processor, Launching launching, const Work& c)
      : graph_(graph), processor_(processor), case_(c) {
    processor.ReleaseMemory();
    if (launching == Launching::kReplayed) recorder_ = processor.NewRecorder();
    const at::TensorOptions ids = at::TensorOptions(graph.device()).dtype(at::kLong);
    const int64_t capacity = c.sequence_length + c.new_tokens;
    const bool forward = c.phase == Phase::kForward;
    prompts_ = at::zeros({c.batch_size, c.sequence_length}, ids);
    next_tokens_ = at::zeros({capacity + 1, c.batch_size}, ids);
    prompt_workspace_ = graph.NewWorkspace(c.batch_size, c.sequence_length,
                                           forward ? Logits::kAllPositions : Logits::kLastPosition);
    if (!forward) cache_ = graph.NewCache(c.batch_size, capacity);
    if (c.new_tokens > 0) {
      step_workspace_ = graph.NewWorkspace(c.batch_size, 1, Logits::kLastPosition);
    }
  }

  ~TorchBatch() override { graph_.TraceWith(nullptr); }

  void SetPrompts(std::span<const Token> tokens) override {
    CallTorch([&] { prompts_.copy_(HostTensor(tokens).view(prompts_.sizes())); });
  }

  void Forward() override { Run(prompts_, 0, Logits::kAllPositions, prompt_workspace_); }
  void Prefill() override { Run(prompts_, 0, Logits::kLastPosition, prompt_workspace_); }

  void ChooseTokens() override {
    CallTorch([&] { graph_.Choose(logits_, next_tokens_[length_]); });
  }

  void SetNextTokens(std::span<const Token> tokens) override {
    CallTorch([&] { next_tokens_[length_].copy_(HostTensor(tokens)); });
  }

  void Step() override {
    Run(next_tokens_[length_].unsqueeze(1), length_, Logits::kLastPosition, step_workspace_);
  }

  void Rewind(int64_t length) override { length_ = length; }

  std::vector<Token> ReadNewTokens(int64_t count) override {
    return CallTorch(
        [&] { return ToVector<Token>(next_tokens_.narrow(0, case_.sequence_length, count).t()); });
  }

  std::vector<float> ReadLogits(int64_t row, int64_t position) override {
    const int64_t positions = logits_.size(0) / case_.batch_size;
    return CallTorch([&] { return ToVector<float>(logits_[row * positions + position]); });
  }

  void Synchronize() override {
    CallTorch([&] {
      processor_.Synchronize();
      if (tracer_) tracer_->Flush();
    });
  }

  void TraceInto(std::vector<Span>* spans) override {
    tracer_ = spans != nullptr ? processor_.NewTracer(*spans) : nullptr;
    graph_.TraceWith(tracer_.get());
  }

  // A GPU's allocator fills its cache in the first run, even with nothing to record.
  bool NeedsRehearsal() const override { return recorder_ || !graph_.device().is_cpu(); }

 private:
  struct RecordedPass {
    std::function<void()> replay;
    at::Tensor logits;
  };

  void Run(const at::Tensor& tokens, int64_t start, Logits wanted, const Workspace& workspace) {
    logits_.reset();  // Or kernels that allocate would hold two sets of logits at once.
    CallTorch([&] {
      if (!recorder_ || tracer_) {
        logits_ = graph_.Run(tokens, start, cache_, wanted, workspace);
        return;
      }
      // Each position has its own recording, so attention reads no more of the cache than is
      // filled.
      RecordedPass& pass = passes_[start];
      if (!pass.replay) {
        pass.replay = recorder_->Record([=, this, &pass] {
          pass.logits = graph_.Run(tokens, start, cache_, wanted, workspace);
        });
      }
      pass.replay();
      logits_ = pass.logits;
    });
    length_ = start + tokens.size(1);
  }

  Graph& graph_;
  Processor& processor_;
  Work case_;
  at::Tensor prompts_;      // [batch, sequence_length]
  at::Tensor next_tokens_;  // [position, batch]
  std::vector<LayerCache> cache_;
  int64_t length_ = 0;  // Positions in the cache.
  Workspace prompt_workspace_;
  Workspace step_workspace_;
  at::Tensor logits_;
  std::unique_ptr<Tracer> tracer_;
  std::unique_ptr<Recorder> recorder_;
  std::map<int64_t, RecordedPass> passes_;  // By their first position.
};

class TorchModel : public Model {
 public:
  TorchModel(const Weights& weights, std::unique_ptr<Operators> operators, Processor& processor,
             Launching launching)
      : graph_(weights, std::move(operators)), processor_(processor), launching_(launching) {}

  std::unique_ptr<Batch> NewBatch(const Work& c) override {
    return CallTorch(
        [&] { return std::make_unique<TorchBatch>(graph_, processor_, launching_, c); });
  }

  void ResetPeakDeviceMemory() override {
    CallTorch([&] { processor_.ResetPeakMemory(); });
  }

  std::optional<int64_t> PeakDeviceMemoryBytes() override {
    return CallTorch([&] { return processor_.PeakMemoryBytes(); });
  }

 private:
  Graph graph_;
  Processor& processor_;
  Launching launching_;
};

}  // namespace

std::unique_ptr<Model> NewTorchModel(const Weights& weights, std::unique_ptr<Operators> operators,
                                     Processor& processor, Launching launching) {
  return CallTorch([&] {
    return std::make_unique<TorchModel>(weights, std::move(operators), processor, launching);
  });
}

}  // namespace ridgeline
