// Fused causal attention. See simd.h for why it uses no library code.
#include "runner/cpu/simd.h"
#include "runner/cpu/simd_cache.h"
#include "runner/cpu/simd_kernels.h"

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
  StoredRows keys;
  StoredRows values;
  int64_t width;
  int64_t query_stride;
  int64_t all_heads_width;
  int64_t earlier;  // The keys before the first new position's own.
  int64_t window;
  float scale;

  const T* query(int64_t row) const { return queries + row * query_stride; }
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
  const int64_t width = RoundUp(head.width, kLanes);
  const int64_t positions = RoundUp(head.earlier + count + kRows, kQueries);
  float* const keys = scratch;
  float* const values = keys + positions * width;
  float* const scores = values + positions * width;
  float* const queries = scores + positions * kQueries;
  float* const mixed = queries + width * kQueries;
  // The padding holds leftovers, which reach only results that are never read.
  WidenRows(head.keys, 0, head.earlier + count, keys, width);
  WidenRows(head.values, 0, head.earlier + count, values, width);
  for (int64_t first = 0; first < count; first += kQueries) {
    const int64_t block = Least(kQueries, count - first);
    const int64_t own = head.earlier + first;
    const int64_t oldest = Most(own + 1 - head.window, 0);
    const int64_t visible = own + block - oldest;
    float scales[kQueries];
    GatherQueries(head, first, block, queries);
    for (int64_t row = first + block; row < Least(first + 2 * block, count); ++row)
      Prefetch(head.query(row), head.width);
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
  const float largest = Largest(peaks);
  Floats totals = {};
  for (int64_t key = 0; key < padded; key += kLanes) {
    const Floats weights = Exp(Load(scores + key) - largest);
    Store(weights, scores + key);
    totals += weights;
  }
  return 1 / Sum(totals);
}

constexpr int64_t kStepVectors = 4;  // Of a head's results, which stay in registers.

// One query's scores for a block of kLanes keys.
Floats ScoreKeys(const float* query, const float* keys, int64_t width, int64_t stride) {
  Floats products[kLanes] = {};
  for (int64_t d = 0; d < width; d += kLanes) {
#pragma GCC unroll 16
    for (int64_t key = 0; key < kLanes; ++key)
      products[key] += Load(query + d) * Load(keys + key * stride + d);
  }
  return SumEach(products);
}

void AddValues(const float* weights, const float* values, int64_t count, int64_t stride,
               float* mixed) {
  for (int64_t d = 0; d < stride; d += kStepVectors * kLanes) {
    Floats sums[kStepVectors] = {};
    for (int64_t key = 0; key < count; ++key) {
#pragma GCC unroll 4
      for (int64_t v = 0; v < kStepVectors; ++v)
        sums[v] += weights[key] * Load(values + key * stride + d + v * kLanes);
    }
#pragma GCC unroll 4
    for (int64_t v = 0; v < kStepVectors; ++v)
      Store(Load(mixed + d + v * kLanes) + sums[v], mixed + d + v * kLanes);
  }
}

// The one query of each of `heads` neighbours, streaming through their cache once.
template <typename T>
void AttendStep(const Head<T>& head, int64_t heads, float* scratch) {
  const int64_t width = head.width;
  const int64_t stride = RoundUp(width, kStepVectors * kLanes);
  const int64_t keys = head.earlier + 1;
  const int64_t padded_keys = RoundUp(keys, kLanes);
  float* const scores = scratch;
  float* const queries = scores + heads * padded_keys;
  float* const mixed = queries + heads * stride;
  float* const block = mixed + heads * stride;
  // WidenRows fetches only the later rows.
  Prefetch(head.keys.first, Least(kLanes, keys) * head.keys.bytes);
  Prefetch(head.values.first, Least(kLanes, keys) * head.values.bytes);
  const int64_t unwritten_rows = width < stride || keys < kLanes ? kLanes : 0;  // Of the block.
  __builtin_memset(mixed, 0, (heads + unwritten_rows) * stride * sizeof(float));

  for (int64_t h = 0; h < heads; ++h)
    WidenRow(head.queries + h * width, width, queries + h * stride);
  for (int64_t first = 0; first < keys; first += kLanes) {
    WidenRows(head.keys, first, Least(kLanes, keys - first), block, stride);
    for (int64_t h = 0; h < heads; ++h) {
      Store(ScoreKeys(queries + h * stride, block, width, stride) * head.scale,
            scores + h * padded_keys + first);
    }
  }
  Prefetch(head.values.first, Least(kLanes, keys) * head.values.bytes);
  float normalizers[kMaxHeadBlock];
  for (int64_t h = 0; h < heads; ++h) normalizers[h] = StepSoftmax(scores + h * padded_keys, keys);

  for (int64_t first = 0; first < keys; first += kLanes) {
    const int64_t count = Least(kLanes, keys - first);
    WidenRows(head.values, first, count, block, stride);
    for (int64_t h = 0; h < heads; ++h)
      AddValues(scores + h * padded_keys + first, block, count, stride, mixed + h * stride);
  }
  for (int64_t h = 0; h < heads; ++h) {
    for (int64_t d = 0; d < width; d += kLanes)
      Store(Load(mixed + h * stride + d) * normalizers[h], head.out + h * width + d, width - d);
  }
}

template <typename T>
Head<T> HeadOf(const Attention& a, int64_t sequence, int64_t index) {
  const int64_t width = a.head_width;
  const int64_t stride = (a.heads + 2 * a.kv_heads) * width;
  const int64_t shared = index / (a.heads / a.kv_heads);
  const int64_t window = a.window > 0 ? a.window : a.start + a.count;
  const T* const rows = static_cast<const T*>(a.qkv) + sequence * a.count * stride;
  const int64_t earlier = Least(a.start, window - 1);
  const auto stored = [&](const void* cache, int64_t first_head) {
    constexpr auto kBytes = static_cast<int64_t>(sizeof(T));
    if (cache == nullptr) {
      return StoredRows{
          a.number,        reinterpret_cast<const char*>(rows + (first_head + shared) * width),
          stride * kBytes, width * kBytes,
          width,           a.count};
    }
    const int64_t first = (sequence * a.kv_heads + shared) * a.capacity + a.start - earlier;
    return StoredRows{a.cached,       static_cast<const char*>(cache) + first * a.cached_bytes,
                      a.cached_bytes, a.cached_bytes,
                      width,          earlier + a.count};
  };
  return {.queries = rows + index * width,
          .out = static_cast<T*>(a.out) + (sequence * a.count * a.heads + index) * width,
          .keys = stored(a.keys, a.heads),
          .values = stored(a.values, a.heads + a.kv_heads),
          .width = width,
          .query_stride = stride,
          .all_heads_width = a.heads * width,
          .earlier = earlier,
          .window = window,
          .scale = a.scale};
}

}  // namespace

void AppendToCache(const Attention& attention, int64_t head) {
  const Attention& a = attention;
  WithType(a.number, [&]<typename T>(T) {
    for (int64_t row = 0; row < a.count; ++row) {
      const int64_t key = (head / a.kv_heads * a.count + row) * (a.heads + 2 * a.kv_heads) +
                          a.heads + head % a.kv_heads;
      const int64_t place = (head * a.capacity + a.start + row) * a.cached_bytes;
      const T* const from = static_cast<const T*>(a.qkv) + key * a.head_width;
      StoreRow(from, a.head_width, a.cached, static_cast<char*>(a.keys) + place);
      StoreRow(from + a.kv_heads * a.head_width, a.head_width, a.cached,
               static_cast<char*>(a.values) + place);
    }
  });
}

void AttendHead(const Attention& attention, int64_t sequence, int64_t first_head, int64_t heads,
                float* scratch) {
  WithType(attention.number, [&]<typename T>(T) {
    const Head<T> head = HeadOf<T>(attention, sequence, first_head);
    attention.count == 1 ? AttendStep(head, heads, scratch)
                         : AttendPrompt(head, attention.count, scratch);
  });
}

}  // namespace ridgeline::cpu::RIDGELINE_ISA
