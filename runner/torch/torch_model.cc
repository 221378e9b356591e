#include "runner/torch/torch_model.h"

#include <ATen/ops/arange.h>
#include <ATen/ops/from_blob.h>
#include <ATen/ops/zeros.h>

#include <algorithm>
#include <map>
#include <utility>

#include "measure/work_cost.h"
#include "runner/torch/aten_attention.h"
#include "runner/torch/graph.h"
#include "runner/torch/host_tensors.h"
#include "runner/torch/torch_errors.h"

namespace ridgeline {
namespace {

class TorchBatch : public Batch {
 public:
  TorchBatch(Graph& graph, const TorchOptions& options, const Work& c)
      : graph_(graph), processor_(*options.processor), case_(c) {
    processor_.ReleaseMemory();
    if (options.replays) recorder_ = processor_.NewRecorder();
    tokens_ = at::zeros({c.positions() + 1, c.batch_size},
                        at::TensorOptions(graph.device()).dtype(at::kLong));
    place_ = at::zeros({1}, tokens_.options());
    const KeyLayout layout =
        recorder_ && c.new_tokens > 0 && graph.CanBeRecorded(c.batch_size)
            ? LayOutKeys(graph.architecture(), c.batch_size, c.positions(), options.multiprocessors)
            : KeyLayout{c.positions()};
    memory_ = graph.NewMemory(c.batch_size, layout.capacity, /*caches=*/c.phase != Phase::kForward);
    memory_.key_parts = layout.parts;
    const int64_t at_once = PromptPositionsAtOnce(c);
    graph.Reserve(c.batch_size * at_once);
    // A decode's prefill is not timed, and its recording would hold memory to the end.
    if (c.phase != Phase::kDecode) WorkspaceFor({at_once, wanted()}, /*keeps=*/true);
    if (c.new_tokens > 0) WorkspaceFor({1, wanted()}, /*keeps=*/true);
  }

  ~TorchBatch() override { graph_.TraceWith(nullptr); }

  void SetTokens(int64_t position, std::span<const Token> tokens) override {
    CallTorch([&] {
      const at::Tensor given = HostTensor(tokens).view({case_.batch_size, -1});
      TokensAt(position, given.size(1)).copy_(given);
    });
  }

  void Extend(int64_t count) override {
    const int64_t part = count == case_.sequence_length ? PromptPositionsAtOnce(case_) : count;
    for (int64_t left = count; left > 0; left -= part) Advance({std::min(left, part), wanted()});
    // What the untimed part has left cached would count as the timed one's.
    if (length_ == (case_.phase == Phase::kDecode ? case_.prompt_end() : case_.prompt_start()))
      CallTorch([&] { processor_.ReleaseMemory(); });
  }
  void Step() override { Advance({1, wanted(), /*chooses=*/true}); }

  std::vector<Token> ExtendAndChoose(int64_t count) override {
    Advance({count, Logits::kAllPositions});
    return CallTorch([&] {
      const at::Tensor choices = tokens_.new_empty({logits_.size(0)});
      graph_.Choose(logits_, choices);
      return ToVector<Token>(choices);
    });
  }

  void Rewind(int64_t length) override { length_ = length; }

  void ChooseTokens() override {
    CallTorch([&] { graph_.Choose(logits_, tokens_[length_]); });
  }

  std::vector<Token> ReadTokens(int64_t position, int64_t count) override {
    return CallTorch([&] { return ToVector<Token>(TokensAt(position, count)); });
  }

  void LogExpertsInto(Routing* experts) override { experts_ = experts; }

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
  struct Pass {
    int64_t count = 0;
    Logits wanted = Logits::kLastPosition;
    bool chooses = false;
    std::optional<int64_t> start;  // Unless the device keeps it.
    auto operator<=>(const Pass&) const = default;
  };

  at::Tensor Run(const Pass& pass, const Workspace& workspace) const {
    if (pass.start) {
      at::Tensor logits = graph_.Run(TokensAt(*pass.start, pass.count), *pass.start, memory_,
                                     pass.wanted, workspace);
      if (pass.chooses) graph_.Choose(logits, tokens_[*pass.start + pass.count]);
      return logits;
    }
    const at::Tensor index =
        pass.count > 1 ? at::arange(pass.count, place_.options()).add_(place_) : place_;
    at::Tensor logits =
        graph_.Run(tokens_.index_select(0, index).t(), 0, memory_, pass.wanted, workspace, index);
    place_.add_(pass.count);
    if (pass.chooses) {
      const at::Tensor choices = tokens_.new_empty({1, case_.batch_size});
      graph_.Choose(logits, choices[0]);
      tokens_.index_copy_(0, place_, choices);
    }
    return logits;
  }

  void Advance(Pass pass) {
    logits_.reset();  // Or kernels that allocate would hold two sets of logits at once.
    CallTorch([&] {
      // One recording serves a step, or a check of a draft, at every position.
      const bool is_step =
          case_.new_tokens > 0 && (pass.count == 1 || length_ >= case_.prompt_end());
      const Workspace workspace = WorkspaceFor(pass, /*keeps=*/is_step);
      const bool can_replay = recorder_ && workspaces_.contains({pass.count, pass.wanted}) &&
                              graph_.CanBeRecorded(case_.batch_size * pass.count);
      if (!can_replay || !is_step) pass.start = length_;
      const auto find_place = [&] {
        if (!pass.start && std::exchange(place_after_, length_ + pass.count) != length_)
          place_.fill_(length_);
      };
      find_place();
      if (can_replay && !tracer_) {
        RecordedPass& recorded = passes_[pass];
        if (!recorded.replay) {
          recorded.replay = recorder_->Record(
              [this, pass, workspace, &recorded] { recorded.logits = Run(pass, workspace); });
          find_place();
        }
        recorded.replay();
        logits_ = recorded.logits;
      } else {
        logits_ = Run(pass, workspace);
      }
      if (experts_ != nullptr && workspace.chosen.defined())
        LogExperts(workspace.chosen.cpu(), pass.count);
    });
    length_ += pass.count;
  }

  struct RecordedPass {
    std::function<void()> replay;
    at::Tensor logits;
  };

  Logits wanted() const {
    return case_.phase == Phase::kForward ? Logits::kAllPositions : Logits::kLastPosition;
  }
  Workspace WorkspaceFor(const Pass& pass, bool keeps) {
    const std::pair key(pass.count, pass.wanted);
    if (workspaces_.contains(key)) return workspaces_[key];
    Workspace workspace = graph_.NewWorkspace(case_.batch_size, pass.count, pass.wanted);
    if (keeps) workspaces_[key] = workspace;
    return workspace;
  }
  at::Tensor TokensAt(int64_t position, int64_t count) const {
    return tokens_.narrow(0, position, count).t();
  }

  void LogExperts(const at::Tensor& chosen, int64_t count) const {
    const auto lists = chosen.accessor<int64_t, 3>();
    for (int64_t layer = 0; layer < lists.size(0); ++layer) {
      for (int64_t row = 0; row < lists.size(1) && graph_.architecture().HasExperts(layer); ++row)
        experts_->Set(layer, row / count, length_ + row % count, lists[layer][row].data());
    }
  }

  Graph& graph_;
  Processor& processor_;
  Work case_;
  at::Tensor tokens_;  // [position, batch]
  Memory memory_;
  int64_t length_ = 0;
  at::Tensor place_;         // The device's own `length_`,
  int64_t place_after_ = 0;  // and what that holds once all that is enqueued has run.
  std::map<std::pair<int64_t, Logits>, Workspace> workspaces_;  // Of the timed lengths.
  Routing* experts_ = nullptr;
  at::Tensor logits_;
  std::unique_ptr<Tracer> tracer_;
  std::unique_ptr<Recorder> recorder_;
  std::map<Pass, RecordedPass> passes_;
};

class TorchModel : public Model {
 public:
  TorchModel(const HostWeights& weights, std::unique_ptr<Operators> operators,
             const TorchOptions& options)
      : graph_(weights, std::move(operators), options.packer), options_(options) {}

  std::map<std::string, double> Conditions() const override { return graph_.Conditions(); }

  bool Replays(const Work& c) const override {
    const bool steps = c.new_tokens > (c.phase == Phase::kGenerate ? 1 : 0);
    return options_.replays && graph_.CanBeRecorded(c.batch_size * (steps ? 1 : c.sequence_length));
  }

  std::unique_ptr<Batch> NewBatch(const Work& c) override {
    return CallTorch([&] { return std::make_unique<TorchBatch>(graph_, options_, c); });
  }

 private:
  Graph graph_;
  TorchOptions options_;
};

}  // namespace

std::unique_ptr<Model> NewTorchModel(const HostWeights& weights,
                                     std::unique_ptr<Operators> operators,
                                     const TorchOptions& options) {
  return CallTorch(
      [&] { return std::make_unique<TorchModel>(weights, std::move(operators), options); });
}

}  // namespace ridgeline
