// Compiled once for each instruction set, with RIDGELINE_SIMD_KERNELS naming the table to define.
// See simd.h for why it uses no library code.
#include "runner/torch/simd_kernels.h"

#include "runner/torch/simd.h"

namespace ridgeline::cpu {
namespace {

constexpr int64_t kQueries = 2 * kLanes;  // A block of queries, one in each lane of two vectors.
constexpr int64_t kRows = 4;              // 4 × 2 accumulators keep both FMA units busy.
static_assert(kQueries <= kMaxQueryBlock);

int64_t RoundUp(int64_t value, int64_t step) { return (value + step - 1) / step * step; }

// out[row][query] = Σ a[row·row_step + k·k_step] × b[k][query]. `rows` is a multiple of kRows.
void MultiplyBlock(const float* a, int64_t rows, int64_t row_step, int64_t depth, int64_t k_step,
                   const float* b, float* out) {
  for (int64_t row = 0; row < rows; row += kRows) {
    Floats sums[kRows][2] = {};
    for (int64_t k = 0; k < depth; ++k) {
      const Floats low = Load(b + k * kQueries);
      const Floats high = Load(b + k * kQueries + kLanes);
#pragma GCC unroll 4
      for (int64_t r = 0; r < kRows; ++r) {
        const float factor = a[(row + r) * row_step + k * k_step];
        sums[r][0] += factor * low;
        sums[r][1] += factor * high;
      }
    }
#pragma GCC unroll 4
    for (int64_t r = 0; r < kRows; ++r) {
      Store(sums[r][0], out + (row + r) * kQueries);
      Store(sums[r][1], out + (row + r) * kQueries + kLanes);
    }
  }
}

// Turns scores[key][query] into unnormalized weights, for the block of queries that starts at
// position `first`, and writes one over each query's total to `scales`.
void CausalSoftmax(float* scores, int64_t first, int64_t keys, float* scales) {
  for (int64_t key = first + 1; key < keys; ++key) {
    for (int64_t query = 0; query < key - first; ++query) {
      scores[key * kQueries + query] = kMinusInfinity;
    }
  }
  for (int64_t lane = 0; lane < kQueries; lane += kLanes) {
    float* const column = scores + lane;
    Floats largest = Load(column);
    for (int64_t key = 1; key < keys; ++key) largest = Max(largest, Load(column + key * kQueries));
    Floats total = {};
    for (int64_t key = 0; key < keys; ++key) {
      const Floats weight = Exp(Load(column + key * kQueries) - largest);
      Store(weight, column + key * kQueries);
      total += weight;
    }
    Store(1 / total, scales + lane);
  }
}

template <typename T>
void WidenRow(const T* from, int64_t count, float* into) {
  int64_t i = 0;
  for (; i + kLanes <= count; i += kLanes) Store(Load(from + i), into + i);
  for (; i < count; ++i) into[i] = Widen(from[i]);
}

// One head of one sequence. A row of `queries` holds that position's key and value further on.
template <typename T>
struct Head {
  const T* queries;
  T* out;
  T* cached_keys;
  T* cached_values;
  int64_t width;
  int64_t all_heads_width;

  const T* query(int64_t row) const { return queries + 3 * row * all_heads_width; }
  const T* key(int64_t row) const { return query(row) + all_heads_width; }
  const T* value(int64_t row) const { return query(row) + 2 * all_heads_width; }
  float scale() const { return 1 / __builtin_sqrtf(static_cast<float>(width)); }
};

// Queries lie across the lanes, so the softmax needs no sums across a vector, and keys and values
// need no transposing.
template <typename T>
void AttendPrompt(const Head<T>& head, int64_t count, float* scratch) {
  const int64_t width = RoundUp(head.width, kRows);
  const int64_t positions = RoundUp(count, kQueries);
  float* const keys = scratch;
  float* const values = keys + positions * width;
  float* const scores = values + positions * width;
  float* const queries = scores + positions * kQueries;
  float* const mixed = queries + width * kQueries;
  // The padding holds leftovers, which reach only results that are never read.
  for (int64_t row = 0; row < count; ++row) {
    WidenRow(head.key(row), head.width, keys + row * width);
    WidenRow(head.value(row), head.width, values + row * width);
  }
  const float scale = head.scale();
  for (int64_t first = 0; first < count; first += kQueries) {
    const int64_t block = count - first < kQueries ? count - first : kQueries;
    if (block < kQueries) __builtin_memset(queries, 0, width * kQueries * sizeof(float));
    for (int64_t query = 0; query < block; ++query) {
      const T* const from = head.query(first + query);
      for (int64_t d = 0; d < head.width; ++d)
        queries[d * kQueries + query] = Widen(from[d]) * scale;
    }
    const int64_t visible = first + block;
    float scales[kQueries];
    MultiplyBlock(keys, RoundUp(visible, kRows), width, head.width, 1, queries, scores);
    CausalSoftmax(scores, first, visible, scales);
    MultiplyBlock(values, width, 1, visible, width, scores, mixed);
    for (int64_t query = 0; query < block; ++query) {
      T* const into = head.out + (first + query) * head.all_heads_width;
      for (int64_t d = 0; d < head.width; ++d) {
        Narrow(mixed[d * kQueries + query] * scales[query], into[d]);
      }
    }
  }
}

// One query against `keys` cached positions, streaming through the cache once.
template <typename T>
void AttendStep(const Head<T>& head, int64_t keys, float* scratch) {
  const int64_t width = head.width;
  const int64_t whole = width / kLanes * kLanes;
  const int64_t padded_keys = RoundUp(keys, kLanes);
  float* const scores = scratch;
  float* const query = scores + padded_keys;
  float* const mixed = query + RoundUp(width, kLanes);
  WidenRow(head.query(0), width, query);

  const float scale = head.scale();
  float largest = kMinusInfinity;
  for (int64_t key = 0; key < keys; ++key) {
    const T* const row = head.cached_keys + key * width;
    Floats products = {};
    for (int64_t d = 0; d < whole; d += kLanes) products += Load(query + d) * Load(row + d);
    float score = Sum(products);
    for (int64_t d = whole; d < width; ++d) score += query[d] * Widen(row[d]);
    scores[key] = score * scale;
    largest = scores[key] > largest ? scores[key] : largest;
  }
  for (int64_t key = keys; key < padded_keys; ++key) scores[key] = kMinusInfinity;
  Floats totals = {};
  for (int64_t key = 0; key < padded_keys; key += kLanes) {
    const Floats weights = Exp(Load(scores + key) - largest);
    Store(weights, scores + key);
    totals += weights;
  }

  __builtin_memset(mixed, 0, width * sizeof(float));
  for (int64_t key = 0; key < keys; ++key) {
    const T* const row = head.cached_values + key * width;
    const float weight = scores[key];
    for (int64_t d = 0; d < whole; d += kLanes) {
      Store(Load(mixed + d) + weight * Load(row + d), mixed + d);
    }
    for (int64_t d = whole; d < width; ++d) mixed[d] += weight * Widen(row[d]);
  }
  const float normalizer = 1 / Sum(totals);
  for (int64_t d = 0; d < width; ++d) Narrow(mixed[d] * normalizer, head.out[d]);
}

template <typename T>
void AttendHeadAs(const Attention& a, int64_t sequence, int64_t index, float* scratch) {
  const int64_t all_heads_width = a.heads * a.head_width;
  const int64_t first = sequence * a.count * all_heads_width;
  Head<T> head{.queries = static_cast<const T*>(a.qkv) + 3 * first + index * a.head_width,
               .out = static_cast<T*>(a.out) + first + index * a.head_width,
               .width = a.head_width,
               .all_heads_width = all_heads_width};
  if (a.keys != nullptr) {
    const int64_t offset = (sequence * a.heads + index) * a.capacity * a.head_width;
    head.cached_keys = static_cast<T*>(a.keys) + offset;
    head.cached_values = static_cast<T*>(a.values) + offset;
    for (int64_t row = 0; row < a.count; ++row) {
      const int64_t at = (a.start + row) * a.head_width;
      __builtin_memcpy(head.cached_keys + at, head.key(row), a.head_width * sizeof(T));
      __builtin_memcpy(head.cached_values + at, head.value(row), a.head_width * sizeof(T));
    }
  }
  if (a.start > 0) {
    AttendStep(head, a.start + 1, scratch);
  } else {
    AttendPrompt(head, a.count, scratch);
  }
}

void AttendHead(const Attention& attention, int64_t sequence, int64_t head, float* scratch) {
  (attention.bf16 ? AttendHeadAs<Bf16> : AttendHeadAs<float>)(attention, sequence, head, scratch);
}

template <typename T>
int64_t ArgmaxRowAs(const Choice& choice, int64_t row) {
  const T* const logits = static_cast<const T*>(choice.logits) + row * choice.vocab;
  const int64_t whole = choice.vocab / kLanes * kLanes;
  Floats largest = Splat(kMinusInfinity);
  Ints starts = {};  // Of the vector in which each lane met its largest.
  for (int64_t start = 0; start < whole; start += kLanes) {
    const Floats values = Load(logits + start);
    starts = values > largest ? static_cast<int32_t>(start) + Ints{} : starts;
    largest = Max(values, largest);
  }
  int64_t best = 0;
  const auto consider = [&](int64_t token) {
    const float value = Widen(logits[token]);
    if (value > Widen(logits[best]) || (value == Widen(logits[best]) && token < best)) best = token;
  };
  for (int64_t lane = 0; lane < kLanes && whole > 0; ++lane) consider(starts[lane] + lane);
  for (int64_t token = whole; token < choice.vocab; ++token) consider(token);
  return best;
}

int64_t ArgmaxRow(const Choice& choice, int64_t row) {
  return (choice.bf16 ? ArgmaxRowAs<Bf16> : ArgmaxRowAs<float>)(choice, row);
}

// The loads are volatile, so they need no arithmetic to keep them from being optimized away.
void Read(const float* values, int64_t count, int64_t streams, int64_t repeats) {
  constexpr int64_t kUnroll = 8;
  const auto* const vectors = reinterpret_cast<const volatile Floats*>(values);
  const int64_t length = count / kLanes / streams;
  const int64_t step = kUnroll / streams;
  int64_t offsets[kUnroll];
  for (int64_t i = 0; i < kUnroll; ++i) offsets[i] = i / step * length + i % step;
  for (int64_t repeat = 0; repeat < repeats; ++repeat) {
    for (int64_t at = 0; at < length; at += step) {
#pragma GCC unroll 8
      for (const int64_t offset : offsets) [[maybe_unused]]
        const Floats read = vectors[at + offset];
    }
  }
}

}  // namespace

const SimdKernels RIDGELINE_SIMD_KERNELS = {
    .attend_head = AttendHead, .argmax_row = ArgmaxRow, .read = Read};

}  // namespace ridgeline::cpu
