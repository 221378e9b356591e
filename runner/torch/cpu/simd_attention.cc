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

// Turns scores[key][query] into unnormalized weights, for the block of queries whose first goes
// with the key `first`, and writes one over each query's total to `scales`.
void CausalSoftmax(float* scores, int64_t first, int64_t keys, int64_t window, float* scales) {
  for (int64_t key = first + 1; key < keys; ++key) {
    for (int64_t query = 0; query < key - first; ++query) {
      scores[key * kQueries + query] = kMinusInfinity;
    }
  }
  for (int64_t key = 0; key + window < keys; ++key) {
    for (int64_t query = key + window - first; query < kQueries; ++query) {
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

// One head of one sequence. Keys and values start at the first that any new position sees.
template <typename T>
struct Head {
  const T* queries;
  T* out;
  const T* keys;
  const T* values;
  int64_t width;
  int64_t query_stride;
  int64_t key_stride;
  int64_t all_heads_width;
  int64_t earlier;  // The keys before the first new position's own.
  int64_t window;
  float scale;

  const T* query(int64_t row) const { return queries + row * query_stride; }
  const T* key(int64_t row) const { return keys + row * key_stride; }
  const T* value(int64_t row) const { return values + row * key_stride; }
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
        Store(square[i] * head.scale, queries + (d + i) * kQueries + lane);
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
  const int64_t positions = RoundUp(head.earlier + count + kRows, kQueries);
  float* const keys = scratch;
  float* const values = keys + positions * width;
  float* const scores = values + positions * width;
  float* const queries = scores + positions * kQueries;
  float* const mixed = queries + width * kQueries;
  // The padding holds leftovers, which reach only results that are never read.
  for (int64_t row = 0; row < head.earlier + count; ++row) {
    // Rows are pages apart, where the hardware does not look ahead.
    if (row < count) Prefetch(head.query(row), head.width);
    Prefetch(head.key(row + kRowsAhead), head.width);
    Prefetch(head.value(row + kRowsAhead), head.width);
    WidenRow(head.key(row), head.width, keys + row * width);
    WidenRow(head.value(row), head.width, values + row * width);
  }
  for (int64_t first = 0; first < count; first += kQueries) {
    const int64_t block = Least(kQueries, count - first);
    const int64_t own = head.earlier + first;
    const int64_t oldest = Most(own + 1 - head.window, 0);
    const int64_t visible = own + block - oldest;
    float scales[kQueries];
    GatherQueries(head, first, block, queries);
    MultiplyBlock(keys + oldest * width, RoundUp(visible, kRows), width, head.width, 1, queries,
                  scores);
    CausalSoftmax(scores, own - oldest, visible, head.window, scales);
    MultiplyBlock(values + oldest * width, width, 1, visible, width, scores, mixed);
    ScatterResults(head, first, block, mixed, scales);
  }
}

// Turns scores into unnormalized weights, and returns one over their total.
float StepSoftmax(float* scores, int64_t keys) {
  const int64_t padded = RoundUp(keys, kLanes);
  for (int64_t key = keys; key < padded; ++key) scores[key] = kMinusInfinity;
  Floats peaks = Load(scores);
  for (int64_t key = kLanes; key < padded; key += kLanes) peaks = Max(peaks, Load(scores + key));
  float largest = peaks[0];
  for (int64_t lane = 1; lane < kLanes; ++lane)
    largest = peaks[lane] > largest ? peaks[lane] : largest;
  Floats totals = {};
  for (int64_t key = 0; key < padded; key += kLanes) {
    const Floats weights = Exp(Load(scores + key) - largest);
    Store(weights, scores + key);
    totals += weights;
  }
  return 1 / Sum(totals);
}

// The one query of each of `heads` neighbours, streaming through their cache once.
template <typename T>
void AttendStep(const Head<T>& head, int64_t heads, float* scratch) {
  constexpr int64_t kRowsAhead = 8;
  const int64_t width = head.width;
  const int64_t padded_width = RoundUp(width, kLanes);
  const int64_t keys = head.earlier + 1;
  const int64_t padded_keys = RoundUp(keys, kLanes);
  float* const scores = scratch;
  float* const queries = scores + heads * padded_keys;
  float* const mixed = queries + heads * padded_width;
  for (int64_t h = 0; h < heads; ++h)
    WidenRow(head.queries + h * width, width, queries + h * padded_width);

  for (int64_t key = 0; key < keys; ++key) {
    const T* const row = head.key(key);
    Prefetch(
        key + kRowsAhead < keys ? head.key(key + kRowsAhead) : head.value(key + kRowsAhead - keys),
        width);
    for (int64_t h = 0; h < heads; ++h) {
      Floats products = {};
      for (int64_t d = 0; d < width; d += kLanes)
        products += Load(queries + h * padded_width + d) * Load(row + d, width - d);
      scores[h * padded_keys + key] = Sum(products) * head.scale;
    }
  }
  float normalizers[kMaxHeadBlock];
  for (int64_t h = 0; h < heads; ++h) normalizers[h] = StepSoftmax(scores + h * padded_keys, keys);

  __builtin_memset(mixed, 0, heads * padded_width * sizeof(float));
  for (int64_t key = 0; key < keys; ++key) {
    const T* const row = head.value(key);
    Prefetch(head.value(key + kRowsAhead), width);
    for (int64_t h = 0; h < heads; ++h) {
      const float weight = scores[h * padded_keys + key];
      float* const sums = mixed + h * padded_width;
      for (int64_t d = 0; d < width; d += kLanes)
        Store(Load(sums + d) + weight * Load(row + d, width - d), sums + d);
    }
  }
  for (int64_t h = 0; h < heads; ++h) {
    for (int64_t d = 0; d < width; d += kLanes)
      Store(Load(mixed + h * padded_width + d) * normalizers[h], head.out + h * width + d,
            width - d);
  }
}

template <typename T>
Head<T> HeadOf(const Attention& a, int64_t sequence, int64_t index) {
  const int64_t width = a.head_width;
  const int64_t stride = (a.heads + 2 * a.kv_heads) * width;
  const int64_t shared = index / (a.heads / a.kv_heads);
  const int64_t window = a.window > 0 ? a.window : a.start + a.count;
  const T* const rows = static_cast<const T*>(a.qkv) + sequence * a.count * stride;
  Head<T> head{.queries = rows + index * width,
               .out = static_cast<T*>(a.out) + (sequence * a.count * a.heads + index) * width,
               .keys = rows + (a.heads + shared) * width,
               .values = rows + (a.heads + a.kv_heads + shared) * width,
               .width = width,
               .query_stride = stride,
               .key_stride = stride,
               .all_heads_width = a.heads * width,
               .earlier = Least(a.start, window - 1),
               .window = window,
               .scale = a.scale};
  if (a.keys == nullptr) return head;
  const int64_t first =
      ((sequence * a.kv_heads + shared) * a.capacity + a.start - head.earlier) * width;
  head.keys = static_cast<const T*>(a.keys) + first;
  head.values = static_cast<const T*>(a.values) + first;
  head.key_stride = width;
  return head;
}

}  // namespace

void AttendHead(const Attention& attention, int64_t sequence, int64_t first_head, int64_t heads,
                float* scratch) {
  WithType(attention.number, [&]<typename T>(T) {
    const Head<T> head = HeadOf<T>(attention, sequence, first_head);
    attention.count == 1 ? AttendStep(head, heads, scratch)
                         : AttendPrompt(head, attention.count, scratch);
  });
}

}  // namespace ridgeline::cpu::RIDGELINE_ISA
