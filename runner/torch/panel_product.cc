// Compiled for AVX2. See simd.h for why it uses no library code.

#include "runner/torch/panel_product.h"

#include "runner/torch/simd.h"

namespace ridgeline::cpu {
namespace {

// A chunk of a panel stays in L1 while all rows use it, and the next is fetched meanwhile.
constexpr int64_t kChunkDepth = 64;
constexpr int64_t kTileRows = 6;
constexpr int64_t kLine = 64;

struct Chunk {
  const float* weights;
  int64_t depth;
  int64_t x_stride;
  const char* ahead;  // The next address to fetch.
  int64_t tiles;      // Of rows, among which the fetching is shared.
};

template <int64_t kRows, int64_t kVectors>
void AddTile(Chunk& chunk, const float* x, float* sums) {
  constexpr int64_t kLines = (kVectors * kLanes * 4 + kLine - 1) / kLine;
  const int64_t step = kLines * kLine / chunk.tiles;
  const int64_t stride = chunk.x_stride;
  const char* ahead = chunk.ahead;
  for (int64_t column = 0; column < kPanelWidth; column += kVectors * kLanes) {
    Floats tile[kRows * kVectors];
#pragma GCC unroll 12
    for (int64_t i = 0; i < kRows * kVectors; ++i) {
      tile[i] = Load(sums + i / kVectors * kPanelWidth + column + i % kVectors * kLanes);
    }
    const float* weights = chunk.weights + column;
#pragma GCC unroll 2
    for (int64_t k = 0; k < chunk.depth; ++k, weights += kPanelWidth, ahead += step) {
#pragma GCC unroll 4
      for (int64_t line = 0; line < kLines; ++line) __builtin_prefetch(ahead + line * kLine, 0, 2);
#pragma GCC unroll 12
      for (int64_t i = 0; i < kRows * kVectors; ++i) {
        tile[i] += x[i / kVectors * stride + k] * Load(weights + i % kVectors * kLanes);
      }
    }
#pragma GCC unroll 12
    for (int64_t i = 0; i < kRows * kVectors; ++i) {
      Store(tile[i], sums + i / kVectors * kPanelWidth + column + i % kVectors * kLanes);
    }
  }
  chunk.ahead = ahead;
}

// x·sigmoid(2u), which equals the tanh form.
Floats Gelu(Floats x) {
  const Floats twice = x * (1.5957691216F + 0.0713548163F * x * x);
  const Floats decay = Exp(twice > 0 ? -twice : twice);
  return x * (twice > 0 ? Splat(1) : decay) / (1 + decay);
}

void WriteRow(const PanelProduct& product, float* sums, int64_t count, float* result) {
  for (int64_t i = 0; product.gelu && i < kPanelWidth; i += kLanes) {
    Store(Gelu(Load(sums + i)), sums + i);
  }
  int64_t i = 0;
  for (; i + kLanes <= count; i += kLanes) {
    Store(product.adds_to_result ? Load(sums + i) + Load(result + i) : Load(sums + i), result + i);
  }
  for (; i < count; ++i) result[i] = product.adds_to_result ? sums[i] + result[i] : sums[i];
}

}  // namespace

void MultiplyPanel(const PanelProduct& product, int64_t panel) {
  constexpr void (*kTiles[])(Chunk&, const float*, float*) = {
      AddTile<1, 8>, AddTile<2, 4>, AddTile<3, 4>, AddTile<4, 2>, AddTile<5, 2>, AddTile<6, 2>};
  const int64_t first = panel * kPanelWidth;
  const int64_t count = product.out - first < kPanelWidth ? product.out - first : kPanelWidth;
  alignas(kLine) float sums[kMostPanelRows][kPanelWidth];
  __builtin_memset(sums[0], 0, sizeof sums[0]);
  if (product.bias != nullptr) __builtin_memcpy(sums[0], product.bias + first, count * 4);
  for (int64_t row = 1; row < product.rows; ++row) {
    __builtin_memcpy(sums[row], sums[0], sizeof sums[0]);
  }

  const int64_t tiles = (product.rows + kTileRows - 1) / kTileRows;
  for (int64_t k = 0; k < product.in; k += kChunkDepth) {
    const float* const weights = product.weights + (panel * product.padded_in + k) * kPanelWidth;
    Chunk chunk{weights, product.in - k < kChunkDepth ? product.in - k : kChunkDepth, product.in,
                reinterpret_cast<const char*>(weights + kChunkDepth * kPanelWidth), tiles};
    for (int64_t tile = 0; tile < tiles; ++tile) {
      const int64_t row = product.rows * tile / tiles;
      const int64_t rows = product.rows * (tile + 1) / tiles - row;
      kTiles[rows - 1](chunk, product.x + row * product.in + k, sums[row]);
    }
  }
  for (int64_t row = 0; row < product.rows; ++row) {
    WriteRow(product, sums[row], count, product.result + row * product.out + first);
  }
}

}  // namespace ridgeline::cpu
