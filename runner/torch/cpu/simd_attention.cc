// Fused causal attention. See simd.h for why it uses no library code.
#include "runner/torch/cpu/simd.h"
#include "runner/torch/cpu/simd_kernels.h"

namespace ridgeline::cpu::RIDGELINE_ISA {
namespace {

constexpr int64_t kQueries = 2 * kLanes;  // A block of queries, one in each lane of two vectors.
constexpr int64_t kRows =
    kLanes / 2 < 4 ? 4 : kLanes / 2;  // Enough sums to keep the FMA units busy.
static_assert(kQueries <= kMaxQueryBlock);

// out[row][query] = Σ a[row·row_step + k·k_step] × b[k][query]. `rows` is a multiple of kRows.
void MultiplyBlock(const float* a, int64_t rows, int64_t row_step, int64_t depth, int64_t k_step,
                   const float* b, float* out) {
  for (int64_t row = 0; row < rows; row += kRows) {
    Floats sums[kRows][2] = {};
    for (int64_t k = 0; k < depth; ++k) {
      const Floats low = Load(b + k * kQueries);
      const Floats high = Load(b + k * kQueries + kLanes);
#pragma GCC unroll 8
      for (int64_t r = 0; r < kRows; ++r) {
        const float factor = a[(row + r) * row_step + k * k_step];
        sums[r][0] += factor * low;
        sums[r][1] += factor * high;
      }
    }
#pragma GCC unroll 8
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

template <typename T>
void Prefetch(const T* from, int64_t count) {
  for (int64_t i = 0; i < count; i += kCacheLine / sizeof(T)) __builtin_prefetch(from + i);
}

// Writes queries[d][query], scaled, for `count` queries from position `first`. The rest are 0.
template <typename T>
void GatherQueries(const Head<T>& head, int64_t first, int64_t count, float* queries) {
  for (int64_t lane = 0; lane < kQueries; lane += kLanes) {
    for (int64_t d = 0; d < head.width; d += kLanes) {
      Floats square[kLanes];
#pragma GCC unroll 16
      for (int64_t i = 0; i < kLanes; ++i) {
        square[i] =
            lane + i < count ? Load(head.query(first + lane + i) + d, head.width - d) : Floats{};
      }
      Transpose(square);
#pragma GCC unroll 16
      for (int64_t i = 0; i < kLanes; ++i)
        Store(square[i] * head.scale(), queries + (d + i) * kQueries + lane);
    }
  }
}

// The other way, from mixed[d][query].
template <typename T>
void ScatterResults(const Head<T>& head, int64_t first, int64_t count, const float* mixed,
                    const float* scales) {
  for (int64_t lane = 0; lane < count; lane += kLanes) {
    for (int64_t d = 0; d < head.width; d += kLanes) {
      Floats square[kLanes];
#pragma GCC unroll 16
      for (int64_t i = 0; i < kLanes; ++i)
        square[i] = Load(mixed + (d + i) * kQueries + lane) * Load(scales + lane);
      Transpose(square);
      for (int64_t i = 0; i < Least(kLanes, count - lane); ++i) {
        Store(square[i], head.out + (first + lane + i) * head.all_heads_width + d, head.width - d);
      }
    }
  }
}

// Queries lie across the lanes, so the softmax needs no sums across a vector, and keys and values
// need no transposing.
template <typename T>
void AttendPrompt(const Head<T>& head, int64_t count, float* scratch) {
  constexpr int64_t kRowsAhead = 8;
  const int64_t width = RoundUp(head.width, kLanes);
  const int64_t positions = RoundUp(count, kQueries);
  float* const keys = scratch;
  float* const values = keys + positions * width;
  float* const scores = values + positions * width;
  float* const queries = scores + positions * kQueries;
  float* const mixed = queries + width * kQueries;
  // The padding holds leftovers, which reach only results that are never read.
  for (int64_t row = 0; row < count; ++row) {
    // Rows are pages apart, where the hardware does not look ahead.
    Prefetch(head.query(row), head.width);
    Prefetch(head.key(row + kRowsAhead), head.width);
    Prefetch(head.value(row + kRowsAhead), head.width);
    WidenRow(head.key(row), head.width, keys + row * width);
    WidenRow(head.value(row), head.width, values + row * width);
  }
  for (int64_t first = 0; first < count; first += kQueries) {
    const int64_t block = Least(kQueries, count - first);
    const int64_t visible = first + block;
    float scales[kQueries];
    GatherQueries(head, first, block, queries);
    MultiplyBlock(keys, RoundUp(visible, kRows), width, head.width, 1, queries, scores);
    CausalSoftmax(scores, first, visible, scales);
    MultiplyBlock(values, width, 1, visible, width, scores, mixed);
    ScatterResults(head, first, block, mixed, scales);
  }
}

// One query against `keys` cached positions, streaming through the cache once.
template <typename T>
void AttendStep(const Head<T>& head, int64_t keys, float* scratch) {
  constexpr int64_t kRowsAhead = 8;
  const int64_t width = head.width;
  const int64_t padded_keys = RoundUp(keys, kLanes);
  float* const scores = scratch;
  float* const query = scores + padded_keys;
  float* const mixed = query + RoundUp(width, kLanes);
  WidenRow(head.query(0), width, query);

  const float scale = head.scale();
  float largest = kMinusInfinity;
  for (int64_t key = 0; key < keys; ++key) {
    const T* const row = head.cached_keys + key * width;
    Prefetch(key + kRowsAhead < keys ? row + kRowsAhead * width
                                     : head.cached_values + (key + kRowsAhead - keys) * width,
             width);
    Floats products = {};
    for (int64_t d = 0; d < width; d += kLanes)
      products += Load(query + d) * Load(row + d, width - d);
    scores[key] = Sum(products) * scale;
    largest = scores[key] > largest ? scores[key] : largest;
  }
  for (int64_t key = keys; key < padded_keys; ++key) scores[key] = kMinusInfinity;
  Floats totals = {};
  for (int64_t key = 0; key < padded_keys; key += kLanes) {
    const Floats weights = Exp(Load(scores + key) - largest);
    Store(weights, scores + key);
    totals += weights;
  }

  __builtin_memset(mixed, 0, RoundUp(width, kLanes) * sizeof(float));
  for (int64_t key = 0; key < keys; ++key) {
    const T* const row = head.cached_values + key * width;
    Prefetch(row + kRowsAhead * width, width);
    const float weight = scores[key];
    for (int64_t d = 0; d < width; d += kLanes) {
      Store(Load(mixed + d) + weight * Load(row + d, width - d), mixed + d);
    }
  }
  const float normalizer = 1 / Sum(totals);
  for (int64_t d = 0; d < width; d += kLanes)
    Store(Load(mixed + d) * normalizer, head.out + d, width - d);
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

}  // namespace

void AttendHead(const Attention& attention, int64_t sequence, int64_t head, float* scratch) {
  WithType(attention.number,
           [&]<typename T>(T) { AttendHeadAs<T>(attention, sequence, head, scratch); });
}

}  // namespace ridgeline::cpu::RIDGELINE_ISA
