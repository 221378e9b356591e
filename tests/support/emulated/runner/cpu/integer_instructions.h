#pragma once

#include <cstdlib>
#include <cstring>

#include "runner/cpu/simd.h"

// VNNI and AMX in plain loops, as Intel's manual defines them. What would fault on a CPU aborts.
namespace ridgeline::cpu {

static inline Ints AddFourProducts(Ints sums, Ints weights, Ints x) {
  for (int lane = 0; lane < kLanes; ++lane) {
    for (int shift = 0; shift < 32; shift += 8)
      sums[lane] +=
          static_cast<uint8_t>(weights[lane] >> shift) * static_cast<int8_t>(x[lane] >> shift);
  }
  return sums;
}

struct EmulatedTiles {
  struct {
    uint8_t palette;
    uint8_t zeros[15];
    uint16_t bytes[16];
    uint8_t rows[16];
  } shapes;
  uint8_t data[8][16][64];
};
static thread_local EmulatedTiles tiles;

static inline void Require(bool holds) {
  if (!holds) std::abort();
}

static inline void ConfigureTiles(const void* configuration) {
  std::memcpy(&tiles.shapes, configuration, sizeof tiles.shapes);
  Require(tiles.shapes.palette == 1);
  for (const uint8_t zero : tiles.shapes.zeros) Require(zero == 0);
  for (int tile = 0; tile < 16; ++tile) {
    const int rows = tiles.shapes.rows[tile];
    const int bytes = tiles.shapes.bytes[tile];
    Require(rows <= (tile < 8 ? 16 : 0) && bytes <= 64 && (rows == 0) == (bytes == 0));
  }
}
static inline void ReleaseTiles() { tiles = {}; }

template <int kTile>
static void LoadTile(const void* from, int64_t stride) {
  Require(tiles.shapes.rows[kTile] > 0);
  for (int row = 0; row < tiles.shapes.rows[kTile]; ++row)
    std::memcpy(tiles.data[kTile][row], static_cast<const char*>(from) + row * stride,
                tiles.shapes.bytes[kTile]);
}

template <int kTile>
static void StoreTile(void* into, int64_t stride) {
  Require(tiles.shapes.rows[kTile] > 0);
  for (int row = 0; row < tiles.shapes.rows[kTile]; ++row)
    std::memcpy(static_cast<char*>(into) + row * stride, tiles.data[kTile][row],
                tiles.shapes.bytes[kTile]);
}

template <int kResult, int kSigned, int kUnsigned>
static void MultiplyTiles() {
  static_assert(kResult != kSigned && kResult != kUnsigned && kSigned != kUnsigned);
  const auto& [palette, zeros, bytes, rows] = tiles.shapes;
  Require(rows[kResult] == rows[kSigned] && bytes[kResult] == bytes[kUnsigned] &&
          bytes[kSigned] == 4 * rows[kUnsigned]);
  for (int64_t row = 0; row < rows[kResult]; ++row) {
    for (int64_t column = 0; column < bytes[kResult]; column += 4) {
      int32_t sum = 0;
      for (int k = 0; k < bytes[kSigned]; ++k)
        sum += static_cast<int8_t>(tiles.data[kSigned][row][k]) *
               tiles.data[kUnsigned][k / 4][column + k % 4];
      std::memcpy(&tiles.data[kResult][row][column], &sum, sizeof sum);
    }
  }
}

}  // namespace ridgeline::cpu
