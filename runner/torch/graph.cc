#include "runner/torch/graph.h"

#include <ATen/ops/zeros.h>

#include "model/rotary.h"
#include "runner/torch/aten_attention.h"

namespace ridgeline {
namespace {

// Hands tensors to the operators, as LoadBlocks asks for them.
class WeightLoader {
 public:
  WeightLoader(const HostWeights& weights, Operators& operators, const Packer& packer)
      : weights_(weights),
        source_(weights.source()),
        shape_(source_.architecture()),
        operators_(operators),
        packer_(packer) {}

  at::Tensor Matrix(const TensorId& id) const {
    const TensorSize size = SizeOf(shape_, id);
    return weights_.Floats({id}, {size.rows, size.columns});
  }

  Table LoadTable(const TensorId& id) const {
    const TensorSize size = SizeOf(shape_, id);
    if (!operators_.KeepsEncodings() || id.part != Part::kTokenEmbedding)
      return {operators_.Allocate({size.rows, size.columns}).copy_(Matrix(id))};
    EncodedRows read = source_.Read(id, 0, size.rows);
    return {OnHost(std::move(read.bytes), {size.rows, EncodedBytes(read.encoding, size.columns)}),
            read.encoding};
  }

  Norm LoadNorm(const TensorId& id, double scale = 1) const {
    const auto vector = [&](const TensorId& part) { return Matrix(part).view(-1).mul(scale); };
    return operators_.PrepareNorm(
        vector(id), HasBias(shape_, id) ? vector(id.bias()) : at::Tensor(), shape_.norm_epsilon);
  }

  Linear LoadLinear(const Projection& projection) const {
    const HostLinear host = Read(projection);
    const std::optional<Linear> packed = packer_.pack ? packer_.pack(host) : std::nullopt;
    Linear linear = packed ? *packed : operators_.PrepareLinear(host);
    linear.residual_scale = shape_.residual_scale;
    return linear;
  }

  Experts LoadExperts(int64_t layer) const {
    if (packer_.pack) {
      Experts experts;
      for (int64_t expert = 0; expert < shape_.experts; ++expert) {
        experts.up.push_back(LoadLinear(UpProjection(shape_, layer, expert)));
        experts.down.push_back(LoadLinear(DownProjection(shape_, layer, expert)));
      }
      return experts;
    }
    return operators_.PrepareExperts(shape_.experts, [&](int64_t expert) {
      return std::pair(Read(UpProjection(shape_, layer, expert)),
                       Read(DownProjection(shape_, layer, expert)));
    });
  }

 private:
  Epilogue EpilogueOf(const TensorId& last) const {
    if (last.part == HeadOf(shape_).part) return Epilogue::kLogits;
    if (last.part == Part::kUp)
      return shape_.activation == Activation::kGelu ? Epilogue::kGelu : Epilogue::kGatedSilu;
    const bool ends_branch = last.part == Part::kAttentionOutput || last.part == Part::kDown;
    return ends_branch && last.expert == kNoExpert ? Epilogue::kAddResidual : Epilogue::kNone;
  }

  static void Append(EncodedRows read, std::vector<EncodedRows>& runs) {
    if (runs.empty() || runs.back().encoding != read.encoding)
      return runs.push_back(std::move(read));
    runs.back().bytes.insert(runs.back().bytes.end(), read.bytes.begin(), read.bytes.end());
  }

  HostLinear Read(const Projection& projection) const {
    HostLinear host{.epilogue = EpilogueOf(projection.matrices.back()),
                    .in = projection.in,
                    .part = projection.matrices.back().part};
    if (operators_.KeepsEncodings() || packer_.takes_encodings) {
      for (const TensorId& id : projection.matrices)
        Append(source_.Read(id, 0, SizeOf(shape_, id).rows), host.encoded);
    } else {
      host.weight = weights_.Floats(projection.matrices, {projection.out, projection.in}).t();
      if (shape_.transposed_matrices && host.epilogue != Epilogue::kLogits)
        host.weight = host.weight.contiguous();
    }
    if (!projection.biases.empty())
      host.bias = weights_.Floats(projection.biases, {projection.out});
    return host;
  }

  const HostWeights& weights_;
  const TensorSource& source_;
  const Architecture& shape_;
  Operators& operators_;
  const Packer& packer_;
};

}  // namespace

Graph::Graph(const HostWeights& weights, std::unique_ptr<Operators> operators, const Packer& packer)
    : shape_(weights.source().architecture()),
      operators_(std::move(operators)),
      is_packed_(packer.pack) {
  const WeightLoader loader(weights, *operators_, packer);
  // The largest first, while there is the most room for their copies.
  head_ = loader.LoadLinear(ProjectionOf(shape_, {HeadOf(shape_)}));
  token_embedding_ = loader.LoadTable({Part::kTokenEmbedding});
  if (!shape_.rotates()) position_embedding_ = loader.LoadTable({Part::kPositionEmbedding}).rows;
  blocks_ = LoadBlocks<Block>(shape_, loader);
  before_head_ = loader.LoadNorm({Part::kFinalNorm}, shape_.logit_scale);
}

template <typename Visit>
void Graph::ForEachLinear(const Visit& visit) const {
  visit(Operator::kHead, head_);
  for (const Block& block : blocks_) {
    visit(Operator::kQkv, block.qkv);
    visit(Operator::kAttentionOutput, block.attention_output);
    visit(Operator::kMlpUp, block.mlp_up);
    visit(Operator::kMlpDown, block.mlp_down);
    visit(Operator::kRouter, block.router);
    if (!block.experts) continue;
    for (const Linear& up : block.experts->up) visit(Operator::kExperts, up);
    for (const Linear& down : block.experts->down) visit(Operator::kExperts, down);
  }
}

std::vector<at::Tensor> Graph::MakeTrainable() {
  head_is_embedding_ = shape_.tied_head;
  if (head_is_embedding_) head_.weight.reset();
  before_head_.weight.div_(shape_.logit_scale);
  std::vector<at::Tensor> parameters = {token_embedding_.rows, position_embedding_};
  const auto add = [&](const auto& part) {
    parameters.insert(parameters.end(), {part.weight, part.bias});
  };
  ForEachLinear([&](Operator, const Linear& linear) { add(linear); });
  add(before_head_);
  for (const Block& block : blocks_) {
    for (const Norm* norm :
         {&block.before_attention, &block.of_queries, &block.of_keys, &block.before_mlp})
      add(*norm);
  }
  std::erase_if(parameters, [](const at::Tensor& tensor) { return !tensor.defined(); });
  for (const at::Tensor& parameter : parameters) parameter.set_requires_grad(true);
  return parameters;
}

std::map<std::string, double> Graph::Conditions() const {
  if (!is_packed_) return {};
  WeightSizes bytes;
  WeightSizes weights;
  ForEachLinear([&](Operator op, const Linear& linear) {
    if (!linear.product) return;
    bytes[op] += linear.packed_bytes;
    weights[op] += linear.in * linear.out;
  });
  const double number = token_embedding_.rows.element_size();
  std::map<std::string, double> conditions = {{BytesPerWeightCondition(Operator::kEmbed), number},
                                              {kActivationBytesCondition, number}};
  for (const auto& [op, total] : bytes)
    conditions[BytesPerWeightCondition(op)] = total / weights[op];
  return conditions;
}

Workspace Graph::NewWorkspace(int64_t batch, int64_t count, Logits wanted) const {
  const int64_t rows = batch * count;
  const int64_t logit_rows = wanted == Logits::kAllPositions ? rows : batch;
  Workspace workspace{.logits = operators_->AllocateLogits(logit_rows, head_)};
  if (shape_.experts > 0) {
    workspace.chosen = at::zeros({shape_.layers, rows, shape_.active_experts},
                                 at::TensorOptions(device()).dtype(at::kLong));
  }
  if (!operators_->UsesWorkspace()) return workspace;
  workspace.hidden = operators_->Allocate({rows, shape_.width});
  workspace.normalized = operators_->Allocate({rows, shape_.width});
  workspace.qkv = operators_->Allocate({rows, shape_.qkv_width()});
  workspace.attended = operators_->Allocate({rows, shape_.attention_width()});
  if (shape_.expert_layers() < shape_.layers)
    workspace.expanded = operators_->Allocate({rows, shape_.mlp_width});
  if (shape_.experts > 0) workspace.scores = operators_->Allocate({rows, shape_.experts});
  workspace.last_normalized = workspace.normalized.narrow(0, 0, logit_rows);
  if (logit_rows < rows) workspace.last_hidden = operators_->Allocate({batch, shape_.width});
  return workspace;
}

Memory Graph::NewMemory(int64_t batch, int64_t capacity, bool caches) const {
  Memory memory;
  if (shape_.rotates())
    memory.angles = operators_->PrepareAngles(
        OnHost(RotaryTable(shape_, capacity), {capacity, shape_.head_width}));
  if (!caches) return memory;
  const at::Tensor all = operators_->AllocateCache(
      {shape_.layers, 2, batch, shape_.kv_heads(), capacity, shape_.head_width});
  for (int64_t layer = 0; layer < shape_.layers; ++layer)
    memory.cache.push_back({all[layer][0], all[layer][1], all[layer]});
  return memory;
}

template <typename Method, typename... Arguments>
auto Graph::Launch(Operator op, Method method, const Arguments&... arguments) const {
  if (tracer_ != nullptr) tracer_->Begin(op);
  at::Tensor result = (*operators_.*method)(arguments...);
  if (tracer_ != nullptr) tracer_->End();
  return result;
}

at::Tensor Graph::RunBlock(int64_t layer, at::Tensor hidden, const Positions& positions,
                           const at::Tensor& angles, const Memory& memory,
                           const Workspace& workspace) const {
  using enum Operator;
  constexpr auto kNormalize = &Operators::Normalize;
  constexpr auto kMultiply = &Operators::Multiply;
  const Block& block = blocks_[layer];

  at::Tensor x = Launch(kNorm, kNormalize, hidden, block.before_attention, workspace.normalized);
  x = Launch(kQkv, kMultiply, x, block.qkv, workspace.qkv);
  if (shape_.rotates())
    x = Launch(kRotary, &Operators::Rotate, x, shape_, angles, block.of_queries, block.of_keys);
  x = Launch(kAttention, &Operators::Attend, x, shape_, positions,
             memory.cache.empty() ? LayerCache{} : memory.cache[layer], workspace.attended);
  hidden = Launch(kAttentionOutput, kMultiply, x, block.attention_output, hidden);

  x = Launch(kNorm, kNormalize, hidden, block.before_mlp, workspace.normalized);
  if (block.experts) {
    const at::Tensor scores = Launch(kRouter, kMultiply, x, block.router, workspace.scores);
    return Launch(kExperts, &Operators::MixExperts,
                  Mixture{x, scores, workspace.chosen[layer], hidden}, *block.experts, shape_);
  }
  x = Launch(kMlpUp, kMultiply, x, block.mlp_up, workspace.expanded);
  return Launch(kMlpDown, kMultiply, x, block.mlp_down, hidden);
}

at::Tensor Graph::Run(const at::Tensor& tokens, int64_t start, const Memory& memory, Logits wanted,
                      const Workspace& workspace, const at::Tensor& index) const {
  at::Tensor logits;
  operators_->RunPass(tokens.numel(), [&] {
    logits = RunOperators(tokens, start, memory, wanted, workspace, index);
  });
  return logits;
}

at::Tensor Graph::RunOperators(const at::Tensor& tokens, int64_t start, const Memory& memory,
                               Logits wanted, const Workspace& workspace,
                               const at::Tensor& index) const {
  Positions positions{tokens.size(0), start, tokens.size(1), 0, index, {}, memory.key_parts};
  const auto rows_of = [&](const at::Tensor& table) {
    if (!table.defined()) return table;
    return index.defined() ? table.index_select(0, index) : table.narrow(0, start, positions.count);
  };
  const at::Tensor angles = index.defined() && shape_.rotates()
                                ? operators_->AnglesAt(memory.angles, index, shape_)
                                : rows_of(memory.angles);
  at::Tensor hidden =
      Launch(Operator::kEmbed, &Operators::Embed, tokens, token_embedding_, shape_.embedding_scale,
             rows_of(position_embedding_), workspace.hidden);
  std::map<int64_t, at::Tensor> masks;  // By the window.
  for (int64_t layer = 0; layer < shape_.layers; ++layer) {
    positions.window = shape_.WindowOf(layer);
    if (index.defined()) {
      at::Tensor& mask = masks[positions.window];
      if (!mask.defined())
        mask = AttentionMask(index, memory.cache[layer], shape_, positions.window);
      positions.mask = mask;
    }
    hidden = RunBlock(layer, hidden, positions, angles, memory, workspace);
  }
  if (wanted == Logits::kLastPosition && positions.count > 1) {
    const at::Tensor last = hidden.view({positions.batch, positions.count, -1}).select(1, -1);
    hidden = operators_->UsesWorkspace() ? workspace.last_hidden.copy_(last) : last.contiguous();
  }
  hidden = Launch(Operator::kNorm, &Operators::Normalize, hidden, before_head_,
                  workspace.last_normalized);
  if (head_is_embedding_) return MultiplyInSteps(hidden, {token_embedding_.rows.t()}, {});
  return Launch(Operator::kHead, &Operators::Multiply, hidden, head_, workspace.logits);
}

void Graph::Choose(const at::Tensor& logits, const at::Tensor& tokens) const {
  Launch(Operator::kArgmax, &Operators::Argmax, logits, tokens);
}

}  // namespace ridgeline
