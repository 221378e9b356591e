// Matrix products on packed weights. See simd.h for why it uses no library code.
#include "runner/cpu/simd.h"
#include "runner/cpu/simd_kernels.h"
#include "runner/cpu/simd_panel.h"

namespace ridgeline::cpu::RIDGELINE_ISA {
namespace {

constexpr int64_t kPanelVectors = kPanelWidth / kLanes;
constexpr int64_t kTileRows = 6;
constexpr int64_t kMostSums = kLanes == 16 ? 24 : 12;  // Vectors that stay in registers.

// A chunk of a panel stays in the cache while all rows use it, and the next is fetched meanwhile.
constexpr int64_t kChunkDepth = 12 * kGroupDepth;

template <Packing kPacking>
constexpr int64_t kBytesOfGroup = kGroupBytes[static_cast<int>(kPacking)];

// Without their scales.
template <Packing kPacking>
Floats WeightsAt(const char* group, int64_t k, int64_t column) {
  if constexpr (kPacking == Packing::kFp32) {
    return LoadAs<Floats>(group + 4 * (k * kPanelWidth + column));
  } else if constexpr (kPacking == Packing::kFp16) {
    return Load(reinterpret_cast<const Fp16*>(group) + k * kPanelWidth + column);
  } else if constexpr (kPacking == Packing::kBf16Pairs) {
    const auto pairs = LoadAs<Ints>(group + 4 * (k / 2 * kPanelWidth + column));
    return __builtin_bit_cast(Floats, k % 2 == 0 ? pairs << 16 : pairs & ~0xFFFF);
  } else {
    return Load(reinterpret_cast<const int8_t*>(group) + (2 + k) * kPanelWidth + column);
  }
}

template <Packing kPacking>
Floats ScalesAt(const char* group, int64_t column) {
  return kPacking == Packing::kInt8 ? Load(reinterpret_cast<const Fp16*>(group) + column)
                                    : Splat(1);
}

// How many vectors of outputs a tile of this many rows has.
constexpr int64_t TileVectors(int64_t rows) {
  return rows * 8 <= kMostSums && kPanelVectors >= 8 ? 8 : rows * 4 <= kMostSums ? 4 : 2;
}

// Adds `kStreams` consecutive runs of `length` inputs, side by side. Only a lone run is prefetched,
// up to the matrix's `end`.
template <Packing kPacking, typename T, int64_t kRows, int64_t kStreams>
void AddStreams(const char* group, const char* end, const T* x, int64_t x_stride, int64_t length,
                float* sums) {
  static_assert(kStreams == 1 || kPacking != Packing::kInt8, "each group has its own scales");
  constexpr int64_t kVectors = TileVectors(kRows);
  constexpr int64_t kPasses = kPanelVectors / kVectors;
  constexpr int64_t kStep = kBytesOfGroup<kPacking> / kGroupDepth / kPasses;
  constexpr int64_t kLines = kStreams > 1 ? 0 : kStep < kCacheLine ? 1 : kStep / kCacheLine;
  constexpr int64_t kBytesAhead = 2304;
  const bool is_intel = __builtin_cpu_is("intel");
  const int64_t stream_bytes = length / kGroupDepth * kBytesOfGroup<kPacking>;
  for (int64_t first = 0; first < length; first += kGroupDepth, group += kBytesOfGroup<kPacking>) {
    const int64_t depth = Least(kGroupDepth, length - first);
    float factors[kStreams][kRows][kGroupDepth];
    for (int64_t stream = 0; stream < kStreams; ++stream) {
      for (int64_t row = 0; row < kRows; ++row)
        WidenRow(x + row * x_stride + stream * length + first, depth, factors[stream][row]);
    }
    const bool across_pages =
        kLines == 4 && is_intel && group + kBytesOfGroup<kPacking> <= LimitAcrossPages(end);
    const char* ahead = Least(group + kBytesAhead, end - kBytesOfGroup<kPacking>);
    for (int64_t column = 0; column < kPanelWidth; column += kVectors * kLanes) {
      Floats tile[kRows * kVectors] = {};
#pragma GCC unroll 2
      for (int64_t k = 0; k < depth; ++k, ahead += kStep) {
        if (across_pages) {
          FetchAcrossPages(ahead - kBytesAhead);
        } else {
#pragma GCC unroll 4
          for (int64_t line = 0; line < kLines; ++line)
            __builtin_prefetch(ahead + line * kCacheLine);
        }
#pragma GCC unroll 4
        for (int64_t stream = 0; stream < kStreams; ++stream) {
#pragma GCC unroll 24
          for (int64_t i = 0; i < kRows * kVectors; ++i) {
            tile[i] += factors[stream][i / kVectors][k] *
                       WeightsAt<kPacking>(group + stream * stream_bytes, k,
                                           column + i % kVectors * kLanes);
          }
        }
      }
#pragma GCC unroll 24
      for (int64_t i = 0; i < kRows * kVectors; ++i) {
        const int64_t at = column + i % kVectors * kLanes;
        float* const sum = sums + i / kVectors * kPanelWidth + at;
        Store(Load(sum) + tile[i] * ScalesAt<kPacking>(group, at), sum);
      }
    }
  }
}

// Reads `depth` inputs of `kStreams` runs of fp32 weights, which lie `length` apart, each in the
// order of its addresses. For that, the sums of several rows stay in the cache, not in registers.
template <int64_t kRows, int64_t kStreams>
void AddStreamsInOrder(const float* weights, const float* x, int64_t x_stride, int64_t length,
                       int64_t depth, float* totals) {
  constexpr int64_t kVectors = TileVectors(kRows);
  alignas(kCacheLine) float sums[kRows * kPanelWidth] = {};  // One long sum would round more.
  for (int64_t k = 0; k < depth; ++k, weights += kPanelWidth) {
#pragma GCC unroll 1
    for (int64_t column = 0; column < kPanelWidth; column += kVectors * kLanes) {
      const auto place = [&](int64_t i) { return column + i % kVectors * kLanes; };
      Floats tile[kRows * kVectors];
#pragma GCC unroll 24
      for (int64_t i = 0; i < kRows * kVectors; ++i)
        tile[i] = Load(sums + i / kVectors * kPanelWidth + place(i));
#pragma GCC unroll 4
      for (int64_t stream = 0; stream < kStreams; ++stream) {
#pragma GCC unroll 24
        for (int64_t i = 0; i < kRows * kVectors; ++i) {
          tile[i] += x[i / kVectors * x_stride + stream * length + k] *
                     Load(weights + stream * length * kPanelWidth + place(i));
        }
      }
#pragma GCC unroll 24
      for (int64_t i = 0; i < kRows * kVectors; ++i)
        Store(tile[i], sums + i / kVectors * kPanelWidth + place(i));
    }
  }
  for (int64_t i = 0; i < kRows * kPanelWidth; i += kLanes)
    Store(Load(totals + i) + Load(sums + i), totals + i);
}

// One tile of rows uses each weight once, so it takes them straight from memory.
template <Packing kPacking, typename T, int64_t kRows>
void StreamTile(const char* panel, const char* end, const T* x, int64_t in, float* sums) {
  int64_t done = 0;
  // A Zen 3 draws more from several streams without hints, but only if it reads them in one pass.
  if constexpr (kLanes == 8 && kRows > 1 && kPacking == Packing::kFp32) {
    if (__builtin_cpu_is("amd")) {
      constexpr int64_t kStreams = 4;
      done = in - in % kGroupDepth;
      constexpr int64_t kDepth = 16;
      const int64_t length = done / kStreams;
      for (int64_t k = 0; k < length; k += kDepth) {
        AddStreamsInOrder<kRows, kStreams>(reinterpret_cast<const float*>(panel) + k * kPanelWidth,
                                           x + k, in, length, Least(kDepth, length - k), sums);
      }
    }
  } else if constexpr (kLanes == 8 && kRows == 1 && kPacking != Packing::kInt8) {
    if (__builtin_cpu_is("amd")) {
      constexpr int64_t kStreams = 2;
      done = in - in % (kStreams * kGroupDepth);
      AddStreams<kPacking, T, kRows, kStreams>(panel, end, x, in, done / kStreams, sums);
    }
  }
  AddStreams<kPacking, T, kRows, 1>(panel + done / kGroupDepth * kBytesOfGroup<kPacking>, end,
                                    x + done, in, in - done, sums);
}

template <Packing kPacking>
void WidenChunk(const char* group, int64_t depth, float* into) {
  for (int64_t first = 0; first < depth; first += kGroupDepth, group += kBytesOfGroup<kPacking>) {
    Floats scales[kPanelVectors];
#pragma GCC unroll 16
    for (int64_t v = 0; v < kPanelVectors; ++v) scales[v] = ScalesAt<kPacking>(group, v * kLanes);
#pragma GCC unroll 2
    for (int64_t k = 0; k < kGroupDepth; ++k, into += kPanelWidth) {
#pragma GCC unroll 16
      for (int64_t v = 0; v < kPanelVectors; ++v) {
        const Floats weights = WeightsAt<kPacking>(group, k, v * kLanes);
        Store(kPacking == Packing::kInt8 ? weights * scales[v] : weights, into + v * kLanes);
      }
    }
  }
}

struct Chunk {
  const float* weights;  // [depth][kPanelWidth]
  int64_t depth;
  int64_t x_stride;
  const char* ahead;   // The next address to fetch.
  const char* end;     // Of the matrix.
  int64_t fetch_step;  // The bytes that each tile of rows fetches for each input.
};

// Fetches `kLines` cache lines for each input that it adds or, with 0, across pages.
template <int64_t kRows, int64_t kLines>
void AddTile(Chunk& chunk, const float* x, float* sums) {
  constexpr int64_t kVectors = TileVectors(kRows);
  constexpr int64_t kPasses = kPanelVectors / kVectors;
  const int64_t step = (chunk.fetch_step + kPasses - 1) / kPasses;
  const int64_t stride = chunk.x_stride;
  const char* ahead =
      Least(chunk.ahead, chunk.end - kPasses * chunk.depth * step - kLines * kCacheLine);
  for (int64_t column = 0; column < kPanelWidth; column += kVectors * kLanes) {
    Floats tile[kRows * kVectors] = {};
    const float* weights = chunk.weights + column;
#pragma GCC unroll 4
    for (int64_t k = 0; k < chunk.depth; ++k, weights += kPanelWidth, ahead += step) {
#pragma GCC unroll 4
      for (int64_t line = 0; line < (kLines + kPasses - 1) / kPasses; ++line)
        __builtin_prefetch(ahead + line * kCacheLine, 0, 2);
      if (kLines == 0 &&
          reinterpret_cast<uintptr_t>(ahead) % (4 * kCacheLine) < static_cast<uintptr_t>(step))
        FetchAcrossPages(ahead - reinterpret_cast<uintptr_t>(ahead) % (4 * kCacheLine));
#pragma GCC unroll 24
      for (int64_t i = 0; i < kRows * kVectors; ++i) {
        tile[i] += x[i / kVectors * stride + k] * Load(weights + i % kVectors * kLanes);
      }
    }
#pragma GCC unroll 24
    for (int64_t i = 0; i < kRows * kVectors; ++i) {
      float* const sum = sums + i / kVectors * kPanelWidth + column + i % kVectors * kLanes;
      Store(Load(sum) + tile[i], sum);
    }
  }
  chunk.ahead = ahead;
}

using Tile = void (*)(Chunk&, const float*, float*);

template <int64_t kLines>
constexpr Tile kTilesByRows[] = {nullptr,
                                 AddTile<1, kLines>,
                                 AddTile<2, kLines>,
                                 AddTile<3, kLines>,
                                 AddTile<4, kLines>,
                                 AddTile<5, kLines>,
                                 AddTile<6, kLines>};

template <Packing kPacking, typename T>
void AddRows(const char* panel, const char* end, const T* x, int64_t rows, int64_t in,
             float* sums) {
  constexpr bool kWidensX = sizeof(T) < sizeof(float);
  alignas(kCacheLine) float wide_weights[kChunkDepth * kPanelWidth];
  alignas(kCacheLine) float wide_x[kTileRows * kChunkDepth];
  const int64_t tiles = (rows + kTileRows - 1) / kTileRows;
  constexpr int64_t kInputBytes = kBytesOfGroup<kPacking> / kGroupDepth;
  // With few rows memory sets the pace, and the first tile should find its weights in the cache
  // that the others leave them in.
  const bool streams = tiles <= 3;
  const bool is_intel = __builtin_cpu_is("intel");
  const int64_t depth = streams ? kGroupDepth : kChunkDepth;
  const int64_t fetch_step = (kInputBytes + tiles - 1) / tiles;
  const Tile* const by_lines = fetch_step <= kCacheLine       ? kTilesByRows<1>
                               : fetch_step <= 2 * kCacheLine ? kTilesByRows<2>
                                                              : kTilesByRows<4>;
  for (int64_t k = 0; k < in; k += depth, panel += depth * kInputBytes) {
    // Steps are rounded up, so the fetches for a chunk run a little past it.
    const bool across_pages =
        streams && is_intel && panel + 2 * depth * kInputBytes <= LimitAcrossPages(end);
    const Tile* const add = across_pages ? kTilesByRows<0> : by_lines;
    Chunk chunk{.weights = reinterpret_cast<const float*>(panel),
                .depth = Least(depth, in - k),
                .x_stride = kWidensX ? kChunkDepth : in,
                .ahead = panel + (across_pages ? 0 : Least(depth, in - k) * kInputBytes),
                .end = end,
                .fetch_step = fetch_step};
    if constexpr (kPacking != Packing::kFp32) {
      WidenChunk<kPacking>(panel, chunk.depth, wide_weights);
      chunk.weights = wide_weights;
    }
    for (int64_t tile = 0, row = 0; tile < tiles; ++tile) {
      const int64_t count = rows / tiles + (tile < rows % tiles ? 1 : 0);
      if constexpr (kWidensX) {
        for (int64_t i = 0; i < count; ++i)
          WidenRow(x + (row + i) * in + k, chunk.depth, wide_x + i * kChunkDepth);
        add[count](chunk, wide_x, sums + row * kPanelWidth);
      } else {
        add[count](chunk, x + row * in + k, sums + row * kPanelWidth);
      }
      row += count;
    }
  }
}

template <Packing kPacking, typename T>
void MultiplyPanelAs(const Product& product, int64_t panel, int64_t first_row, int64_t rows) {
  const Panels& weights = product.weights;

  const T* const x = static_cast<const T*>(product.x) + first_row * weights.in;

  alignas(kCacheLine) float sums[kMaxRowBlock][kPanelWidth];
  StartWithBias(product, panel, rows, sums[0]);
  const char* const data = weights.data + panel * weights.panel_bytes;
  constexpr void (*kStreamed[])(const char*, const char*, const T*, int64_t, float*) = {
      nullptr,
      StreamTile<kPacking, T, 1>,
      StreamTile<kPacking, T, 2>,
      StreamTile<kPacking, T, 3>,
      StreamTile<kPacking, T, 4>,
      StreamTile<kPacking, T, 5>,
      StreamTile<kPacking, T, 6>};
  if (rows <= kTileRows) {
    kStreamed[rows](data, EndOf(weights), x, weights.in, sums[0]);
  } else {
    AddRows<kPacking>(data, EndOf(weights), x, rows, weights.in, sums[0]);
  }
  WriteWithEpilogue<T>(product, panel, first_row, rows, sums[0]);
}

}  // namespace

void MultiplyPanel(const Product& product, int64_t panel, int64_t first_row, int64_t rows) {
  // By packing, for activations in fp32 and in the type of the weights.
  constexpr MultiplyPanelKernel* kByPacking[][2] = {
      {MultiplyPanelAs<Packing::kFp32, float>},
      {MultiplyPanelAs<Packing::kFp16, float>, MultiplyPanelAs<Packing::kFp16, Fp16>},
      {MultiplyPanelAs<Packing::kBf16Pairs, float>, MultiplyPanelAs<Packing::kBf16Pairs, Bf16>},
      {MultiplyPanelAs<Packing::kInt8, float>}};
  kByPacking[static_cast<int>(product.weights.packing)][product.number == Number::kFp32 ? 0 : 1](
      product, panel, first_row, rows);
}

}  // namespace ridgeline::cpu::RIDGELINE_ISA
