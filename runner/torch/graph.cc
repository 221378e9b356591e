#include "runner/torch/graph.h"

#include <ATen/ops/from_blob.h>

#include <utility>

namespace ridgeline {

Graph::Graph(const Weights& weights, std::unique_ptr<Operators> operators)
    : shape_(weights.config().shape), operators_(std::move(operators)) {
  const Config& config = weights.config();
  const auto dims = TensorsOf(config);
  const auto read = [&](const std::string& name) {
    const auto values = std::make_shared<std::vector<float>>(weights.Read(name));
    return at::from_blob(values->data(), dims.at(name), [values](void*) {}, at::kFloat);
  };
  const auto table = [&](const at::Tensor& values) {
    return operators_->Allocate(values.sizes()).copy_(values);
  };
  const auto norm = [&](const std::string& name) {
    return operators_->PrepareNorm(read(name + ".weight"), read(name + ".bias"),
                                   config.norm_epsilon);
  };
  const auto linear = [&](const std::string& name) {
    return operators_->PrepareLinear(read(name + ".weight"), read(name + ".bias"));
  };

  {
    const at::Tensor embedding = read(kTokenEmbedding);
    token_embedding_ = table(embedding);
    head_ = operators_->PrepareLinear((config.tied_head ? embedding : read(config.head())).t(), {});
  }
  position_embedding_ = table(read(kPositionEmbedding));
  blocks_ = LoadBlocks(shape_, norm, linear);
  before_head_ = norm("ln_f");
}

Workspace Graph::NewWorkspace(int64_t batch, int64_t count, Logits wanted) const {
  const int64_t rows = batch * count;
  const int64_t logit_rows = wanted == Logits::kAllPositions ? rows : batch;
  const at::Tensor logits = operators_->AllocateLogits(logit_rows, head_);
  if (!operators_->UsesWorkspace()) return {.logits = logits};
  Workspace workspace{.hidden = operators_->Allocate({rows, shape_.width}),
                      .normalized = operators_->Allocate({rows, shape_.width}),
                      .qkv = operators_->Allocate({rows, 3 * shape_.attention_width()}),
                      .attended = operators_->Allocate({rows, shape_.attention_width()}),
                      .expanded = operators_->Allocate({rows, shape_.mlp_width}),
                      .logits = logits};
  workspace.last_normalized = workspace.normalized.narrow(0, 0, logit_rows);
  if (logit_rows < rows) workspace.last_hidden = operators_->Allocate({batch, shape_.width});
  return workspace;
}

std::vector<LayerCache> Graph::NewCache(int64_t batch, int64_t capacity) const {
  const at::Tensor all =
      operators_->Allocate({shape_.layers, 2, batch, shape_.heads, capacity, shape_.head_width});
  std::vector<LayerCache> cache(shape_.layers);
  for (int64_t layer = 0; layer < shape_.layers; ++layer) {
    cache[layer] = {all[layer][0], all[layer][1]};
  }
  return cache;
}

template <typename Method, typename... Arguments>
auto Graph::Launch(Operator op, Method method, const Arguments&... arguments) const {
  if (tracer_ != nullptr) tracer_->Begin(op);
  at::Tensor result = (*operators_.*method)(arguments...);
  if (tracer_ != nullptr) tracer_->End();
  return result;
}

at::Tensor Graph::RunBlock(const Block& block, at::Tensor hidden, const Positions& positions,
                           const LayerCache& cache, const Workspace& workspace) const {
  using enum Operator;
  constexpr auto kNormalize = &Operators::Normalize;
  constexpr auto kMultiply = &Operators::Multiply;
  at::Tensor x = Launch(kNorm, kNormalize, hidden, block.before_attention, workspace.normalized);
  x = Launch(kQkv, kMultiply, x, block.qkv, Epilogue::kNone, workspace.qkv);
  x = Launch(kAttention, &Operators::Attend, x, shape_, positions, cache, workspace.attended);
  hidden = Launch(kAttentionOutput, kMultiply, x, block.attention_output, Epilogue::kAddResidual,
                  hidden);

  x = Launch(kNorm, kNormalize, hidden, block.before_mlp, workspace.normalized);
  x = Launch(kMlpUp, kMultiply, x, block.mlp_up, Epilogue::kGelu, workspace.expanded);
  return Launch(kMlpDown, kMultiply, x, block.mlp_down, Epilogue::kAddResidual, hidden);
}

at::Tensor Graph::Run(const at::Tensor& tokens, int64_t start, const std::vector<LayerCache>& cache,
                      Logits wanted, const Workspace& workspace) const {
  const Positions positions{tokens.size(0), start, tokens.size(1)};
  at::Tensor hidden =
      Launch(Operator::kEmbed, &Operators::Embed, tokens, token_embedding_,
             position_embedding_.narrow(0, start, positions.count), workspace.hidden);
  for (size_t layer = 0; layer < blocks_.size(); ++layer) {
    hidden = RunBlock(blocks_[layer], hidden, positions,
                      cache.empty() ? LayerCache{} : cache[layer], workspace);
  }
  if (wanted == Logits::kLastPosition && positions.count > 1) {
    const at::Tensor last = hidden.view({positions.batch, positions.count, -1}).select(1, -1);
    hidden = operators_->UsesWorkspace() ? workspace.last_hidden.copy_(last) : last.contiguous();
  }
  hidden = Launch(Operator::kNorm, &Operators::Normalize, hidden, before_head_,
                  workspace.last_normalized);
  return Launch(Operator::kHead, &Operators::Multiply, hidden, head_, Epilogue::kNone,
                workspace.logits);
}

void Graph::Choose(const at::Tensor& logits, const at::Tensor& tokens) const {
  Launch(Operator::kArgmax, &Operators::Argmax, logits, tokens);
}

}  // namespace ridgeline
