#include "runner/torch/aten_attention.h"

#include <ATen/ops/_scaled_dot_product_efficient_attention.h>
#include <ATen/ops/_scaled_dot_product_flash_attention_for_cpu.h>
#include <ATen/ops/addcmul.h>
#include <ATen/ops/arange.h>
#include <ATen/ops/cat.h>
#include <ATen/ops/matmul.h>
#include <ATen/ops/ones.h>
#include <ATen/ops/rms_norm.h>
#include <ATen/ops/scaled_dot_product_attention.h>
#include <ATen/ops/softmax.h>
#include <ATen/ops/stack.h>
#include <ATen/ops/zeros.h>

#include <limits>

#include "measure/work_cost.h"

namespace ridgeline {
namespace {

// Each is [batch, its heads, positions, head_width]. The last query goes with the last key.
struct Heads {
  at::Tensor queries;
  at::Tensor keys;
  at::Tensor values;

  int64_t count() const { return queries.size(2); }
  int64_t seen() const { return keys.size(2); }

  // Some of the queries, with the keys that any of them sees.
  Heads Block(int64_t first, int64_t size, int64_t window) const {
    const int64_t end = seen() - count() + first + size;
    const int64_t begin = window > 0 ? std::max<int64_t>(end - size + 1 - window, 0) : 0;
    if (size == count() && begin == 0) return *this;
    return {queries.narrow(2, first, size), keys.slice(2, begin, end), values.slice(2, begin, end)};
  }

  // [queries, keys]: whether the one does not see the other.
  at::Tensor Hidden(int64_t window) const {
    const at::Tensor all = at::ones({count(), seen()}, queries.options().dtype(at::kBool));
    const at::Tensor later = all.triu(seen() - count() + 1);
    return window > 0 ? later.logical_or(all.tril(seen() - count() - window)) : later;
  }

  // The queries that share a KV head, as if they were more positions of one head.
  at::Tensor QueriesByKvHead() const {
    return queries.reshape({keys.size(0), keys.size(1), -1, keys.size(3)});
  }
};

// Appends the new keys and values to the cache, if there is one, and gives all that it holds.
Heads SplitHeads(const at::Tensor& qkv, const Architecture& shape, const Positions& positions,
                 const LayerCache& cache) {
  const at::Tensor all =
      qkv.view({positions.batch, positions.count, -1, shape.head_width}).transpose(1, 2);
  const std::vector<at::Tensor> parts =
      all.split_with_sizes({shape.heads, shape.kv_heads(), shape.kv_heads()}, 1);
  if (!cache.keys.defined()) return {parts[0], parts[1], parts[2]};
  const at::Tensor fresh = all.slice(1, shape.heads).unflatten(1, {2, -1}).transpose(0, 1);
  if (positions.index.defined()) {
    cache.both.index_copy_(3, positions.index, fresh);
    return {parts[0], cache.keys, cache.values};
  }
  cache.both.narrow(3, positions.start, positions.count).copy_(fresh);
  const int64_t end = positions.start + positions.count;
  return {parts[0], cache.keys.narrow(2, 0, end), cache.values.narrow(2, 0, end)};
}

at::Tensor JoinHeads(const at::Tensor& heads) {
  return heads.transpose(1, 2).reshape({heads.size(0) * heads.size(2), -1});
}

// A mask or a table of scores then grows with the context, and not with its square.
template <typename Attend>
at::Tensor InBlocks(const Heads& heads, int64_t window, const Attend& attend) {
  std::vector<at::Tensor> blocks;
  for (int64_t first = 0; first < heads.count(); first += kMostQueriesAtOnce)
    blocks.push_back(
        attend(heads.Block(first, std::min(kMostQueriesAtOnce, heads.count() - first), window)));
  return JoinHeads(blocks.size() == 1 ? blocks.front() : at::cat(blocks, 2));
}

// Gives also the logarithm of each query's sum of exponentials, [batch, heads, queries or more].
std::pair<at::Tensor, at::Tensor> AttendWithSums(const Heads& heads, const at::Tensor& mask,
                                                 double scale) {
  const auto first_two = [](const auto& all) {
    return std::pair(std::get<0>(all), std::get<1>(all));
  };
  const auto& [queries, keys, values] = heads;
  if (queries.is_cpu())
    return first_two(at::_scaled_dot_product_flash_attention_for_cpu(queries, keys, values, 0,
                                                                     /*is_causal=*/false, mask,
                                                                     scale));
  return first_two(at::_scaled_dot_product_efficient_attention(
      queries, keys, values, mask, /*compute_log_sumexp=*/true, 0, /*is_causal=*/false, scale));
}

// Each part of the keys gives a mean of its values, and those are weighed by the parts' sums.
at::Tensor AttendToParts(const Heads& heads, const Positions& positions, double scale) {
  const int64_t parts = positions.key_parts;
  const auto split = [&](const at::Tensor& cached) {
    return cached.flatten(0, 1).unflatten(1, {parts, -1});
  };
  const Heads each{heads.QueriesByKvHead().flatten(0, 1).unsqueeze(1).expand({-1, parts, -1, -1}),
                   split(heads.keys), split(heads.values)};
  const at::Tensor mask = positions.mask.unflatten(1, {parts, -1})
                              .transpose(0, 1)
                              .expand({each.keys.size(0), parts, each.count(), each.seen()});
  const auto [means, sums] = AttendWithSums(each, mask, scale);
  const at::Tensor shares = means.new_empty({means.size(0), each.count(), parts});
  shares.copy_(at::softmax(sums, 1).narrow(2, 0, each.count()).transpose(1, 2));
  return at::matmul(shares.unsqueeze(2), means.transpose(1, 2));
}

}  // namespace

KeyLayout LayOutKeys(const Architecture& shape, int64_t batch, int64_t positions,
                     int64_t multiprocessors) {
  constexpr int64_t kAlignment = 16;  // ATen would pad a mask of any other width, in each layer.
  constexpr int64_t kFewestKeysToSplit = 256;  // Joining the parts takes three more launches.
  constexpr int64_t kShortestPart = 64;
  const auto over = [](int64_t some, int64_t unit) { return (some + unit - 1) / unit; };
  const int64_t blocks = batch * shape.kv_heads();
  // For any other width of a head, ATen has no fused kernel.
  if (blocks >= multiprocessors || positions <= kFewestKeysToSplit || shape.head_width % 8 != 0)
    return {over(positions, kAlignment) * kAlignment};
  const int64_t even = over(positions, over(2 * multiprocessors, blocks));
  const int64_t keys = std::max(over(even, kAlignment) * kAlignment, kShortestPart);
  return {over(positions, keys) * keys, over(positions, keys)};
}

at::Tensor AtenAngles(const at::Tensor& table, const at::TensorOptions& options) {
  const std::vector<at::Tensor> halves = table.chunk(2, 1);
  return at::stack({at::cat({halves[0], halves[0]}, 1), at::cat({halves[1].neg(), halves[1]}, 1)},
                   1)
      .unsqueeze(2)
      .to(options);
}

at::Tensor AtenRotate(at::Tensor qkv, const Architecture& shape, const at::Tensor& angles,
                      const Norm& of_queries, const Norm& of_keys) {
  at::Tensor turned =
      qkv.view({-1, angles.size(0), shape.heads + 2 * shape.kv_heads(), shape.head_width})
          .narrow(2, 0, shape.heads + shape.kv_heads());
  const auto normalized = [&](int64_t first, int64_t count, const Norm& norm) {
    return at::rms_norm(turned.narrow(2, first, count), {shape.head_width}, norm.weight,
                        norm.epsilon);
  };
  const at::Tensor x = shape.norms_heads
                           ? at::cat({normalized(0, shape.heads, of_queries),
                                      normalized(shape.heads, shape.kv_heads(), of_keys)},
                                     2)
                           : turned;
  const std::vector<at::Tensor> halves = x.chunk(2, 3);
  const at::Tensor straight = x.mul(angles.select(1, 0));
  const at::Tensor swapped = at::cat({halves[1], halves[0]}, 3);
  if (qkv.requires_grad()) {  // Its old numbers may be needed on the way back.
    const at::Tensor fresh =
        straight.addcmul(swapped.to(straight.scalar_type()), angles.select(1, 1))
            .view({qkv.size(0), -1});
    return at::cat({fresh.to(qkv.scalar_type()), qkv.slice(1, fresh.size(1))}, 1);
  }
  at::addcmul_out(turned, straight, swapped, angles.select(1, 1));
  return qkv;
}

at::Tensor AttentionMask(const at::Tensor& index, const LayerCache& cache,
                         const Architecture& shape, int64_t window) {
  // Several queries come once for each head that shares their keys.
  const at::Tensor queries = index.numel() > 1 ? index.repeat(shape.heads_per_kv_head) : index;
  const at::Tensor age = queries.unsqueeze(1).sub(at::arange(cache.keys.size(2), index.options()));
  // Finite, also in fp16. ATen reports the sum of a part in which all is minus infinity as 1.
  constexpr double kHidden = -30'000;
  return at::zeros(age.sizes(), cache.keys.options())
      .masked_fill_(window > 0 ? age.lt(0).logical_or(age.ge(window)) : age.lt(0), kHidden);
}

at::Tensor AttendInSteps(const at::Tensor& qkv, const Architecture& shape,
                         const Positions& positions, const LayerCache& cache) {
  const auto attend = [&](const Heads& block) {
    const bool shares = shape.heads_per_kv_head > 1;
    at::Tensor scores =
        at::matmul(shares ? block.QueriesByKvHead() : block.queries, block.keys.transpose(2, 3))
            .mul(shape.ScoreScale());
    if (block.count() > 1) {
      scores =
          scores.view({-1, block.count(), block.seen()})
              .masked_fill(block.Hidden(positions.window), -std::numeric_limits<double>::infinity())
              .view(scores.sizes());
    }
    return at::matmul(at::softmax(scores, -1), block.values).view(block.queries.sizes());
  };
  return InBlocks(SplitHeads(qkv, shape, positions, cache), positions.window, attend);
}

at::Tensor AttendFused(const at::Tensor& qkv, const Architecture& shape, const Positions& positions,
                       const LayerCache& cache) {
  const auto fused = [&](const at::Tensor& queries, const Heads& seen,
                         const std::optional<at::Tensor>& mask, bool is_causal) {
    return at::scaled_dot_product_attention(queries, seen.keys, seen.values, mask, 0, is_causal,
                                            shape.ScoreScale());
  };
  Heads heads = SplitHeads(qkv, shape, positions, cache);
  if (positions.index.defined()) {
    const at::Tensor mixed =
        positions.key_parts > 1
            ? AttendToParts(heads, positions, shape.ScoreScale())
            : fused(heads.QueriesByKvHead(), heads, positions.mask, /*is_causal=*/false);
    return JoinHeads(mixed.reshape(heads.queries.sizes()));
  }
  heads = heads.Block(0, positions.count, positions.window);
  const bool shares = shape.heads_per_kv_head > 1;
  if (positions.count == 1) {
    return fused(shares ? heads.QueriesByKvHead() : heads.queries, heads, {}, /*is_causal=*/false)
        .reshape({positions.batch, -1});
  }
  // Only some fused kernels share KV heads, and without one ATen would keep all scores.
  if (shares) {
    heads.keys = heads.keys.repeat_interleave(shape.heads_per_kv_head, 1);
    heads.values = heads.values.repeat_interleave(shape.heads_per_kv_head, 1);
  }
  if (heads.count() == heads.seen() && (positions.window == 0 || positions.window >= heads.count()))
    return JoinHeads(fused(heads.queries, heads, {}, /*is_causal=*/true));
  return InBlocks(heads, positions.window, [&](const Heads& block) {
    return fused(block.queries, block, block.Hidden(positions.window).logical_not(),
                 /*is_causal=*/false);
  });
}

}  // namespace ridgeline
