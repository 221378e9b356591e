// The kernels of integer_products.h. See simd.h for why they use no library code.
#include "runner/cpu/integer_instructions.h"
#include "runner/cpu/integer_products.h"
#include "runner/cpu/simd_panel.h"

namespace ridgeline::cpu::RIDGELINE_ISA {
namespace {

#ifdef RIDGELINE_VNNI
constexpr bool kHasVnni = true;
#else
constexpr bool kHasVnni = false;
#endif

constexpr int64_t kFewRows = 8;  // Their time goes to memory more than to arithmetic.

using Shorts = int16_t __attribute__((vector_size(4 * kLanes)));
using UnsignedShorts = uint16_t __attribute__((vector_size(4 * kLanes)));

// Each adds the products of neighbours: of unsigned and signed bytes, and of shorts.
#ifdef __AVX512F__
[[gnu::always_inline, maybe_unused]] inline Shorts PairsOfBytes(Ints weights, Ints x) {
  return __builtin_bit_cast(Shorts, _mm512_maddubs_epi16(__builtin_bit_cast(__m512i, weights),
                                                         __builtin_bit_cast(__m512i, x)));
}
[[gnu::always_inline]] inline Ints PairsOfShorts(auto a, auto b) {
  return __builtin_bit_cast(
      Ints, _mm512_madd_epi16(__builtin_bit_cast(__m512i, a), __builtin_bit_cast(__m512i, b)));
}
#else
[[gnu::always_inline, maybe_unused]] inline Shorts PairsOfBytes(Ints weights, Ints x) {
  return __builtin_bit_cast(Shorts, _mm256_maddubs_epi16(__builtin_bit_cast(__m256i, weights),
                                                         __builtin_bit_cast(__m256i, x)));
}
[[gnu::always_inline]] inline Ints PairsOfShorts(auto a, auto b) {
  return __builtin_bit_cast(
      Ints, _mm256_madd_epi16(__builtin_bit_cast(__m256i, a), __builtin_bit_cast(__m256i, b)));
}
#endif

// Keeps the compiler from reordering a sum, for which it would run out of registers.
[[gnu::always_inline]] inline void Pin(auto& sum) { asm("" : "+v"(sum)); }

template <Encoding kEncoding>
struct Blocks {
  static constexpr BlockFormat kFormat = FormatOf(kEncoding);
  static constexpr IntegerLayout kLayout = IntegerLayoutOf(kFormat);
  static constexpr int kBits = kFormat.bits;
  static constexpr bool kHasOffsets = kFormat.has_offsets();
  static constexpr bool kHasFactors = kFormat.has_factors();
  // The parts of a group that have scales of their own.
  static constexpr int kParts = kHasFactors && !kHasOffsets ? 2 : 1;
  // Two products of whole bytes overflow a short. Without VNNI such a step is two of shorts.
  static constexpr bool kWidens = kBits == 8 && !kHasVnni;
  static constexpr int kSteps = kWidens ? 2 * kStepsInGroup : kStepsInGroup;
  // The steps whose sum fits a short.
  static constexpr int kStepsInShort = kBits == 8 ? 1 : 128 >> kBits;

  // One row's group of activations.
  struct Rounded {
    int32_t steps[kSteps];
    float scale;
    // The sum of each part's rounded numbers, times -zero unless the weights have offsets.
    float sums[kParts];
  };

  // A vector of outputs of one group.
  struct Weights {
    Ints steps[kSteps];
    Floats scales[kParts];
    Floats offsets;
  };

  static void Round(const float* x, Rounded& rounded) {
    const __m256 values[] = {_mm256_loadu_ps(x), _mm256_loadu_ps(x + 8), _mm256_loadu_ps(x + 16),
                             _mm256_loadu_ps(x + 24)};
    const auto larger = [](__m256 a, __m256 b) {
      const __m256 sign = _mm256_set1_ps(-0.0F);
      return _mm256_max_ps(_mm256_andnot_ps(sign, a), _mm256_andnot_ps(sign, b));
    };
    __m256 largest = _mm256_max_ps(larger(values[0], values[1]), larger(values[2], values[3]));
    largest = _mm256_max_ps(largest, _mm256_permute2f128_ps(largest, largest, 1));
    largest = _mm256_max_ps(largest, _mm256_permute_ps(largest, 0x4E));
    largest = _mm256_max_ps(largest, _mm256_permute_ps(largest, 0xB1));
    rounded.scale = largest[0] * (1.0F / 127);
    const float factor = largest[0] > 1e-30F ? 127 / largest[0] : 0;
    const auto whole = [&](int i) { return _mm256_cvtps_epi32(values[i] * factor); };
    const __m256i bytes =
        _mm256_permutevar8x32_epi32(_mm256_packs_epi16(_mm256_packs_epi32(whole(0), whole(1)),
                                                       _mm256_packs_epi32(whole(2), whole(3))),
                                    _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7));

    auto* const steps = reinterpret_cast<__m256i*>(rounded.steps);
    if constexpr (kWidens) {
      _mm256_storeu_si256(steps, _mm256_srai_epi16(_mm256_slli_epi16(bytes, 8), 8));
      _mm256_storeu_si256(steps + 1, _mm256_srai_epi16(bytes, 8));
    } else {
      _mm256_storeu_si256(steps, bytes);
    }
    // Made unsigned, each eight bytes are summed by one instruction.
    const __m256i eights = _mm256_sad_epu8(bytes ^ _mm256_set1_epi8(-128), __m256i{});
    const __m256i halves = eights + _mm256_srli_si256(eights, 8) - 16LL * 128;
    const float weight = rounded.scale * (kHasOffsets ? 1 : -kFormat.zero);
    rounded.sums[0] = weight * static_cast<float>(halves[0] + (kParts == 1 ? halves[2] : 0));
    if constexpr (kParts == 2) rounded.sums[1] = weight * static_cast<float>(halves[2]);
  }

  // `scales` is the group's own header, or that which it shares.
  [[gnu::always_inline]] static void Unpack(const char* scales, const char* group, int64_t column,
                                            Weights& weights) {
    const auto plane = [&](int index) {
      return LoadAs<Ints>(group + kLayout.header_bytes + index * kPlaneBytes + 4 * column);
    };
#pragma GCC unroll 8
    for (int step = 0; step < kStepsInGroup; ++step) {
      if constexpr (kWidens) {
        weights.steps[step] = plane(step) & 0x00FF00FF;
        weights.steps[kStepsInGroup + step] =
            __builtin_bit_cast(Ints, __builtin_bit_cast(UnsignedShorts, plane(step)) >> 8);
      } else if constexpr (kBits == 8) {
        weights.steps[step] = plane(step);
      } else {
        weights.steps[step] = plane(step % 4) >> step / 4 * 4 & 0x0F0F0F0F;
        if constexpr (kBits > 4) {
          const int bit = step * (kBits - 4) % 8;
          const Ints high = plane(4 + step * (kBits - 4) / 8);
          weights.steps[step] |= (bit < 4 ? high << (4 - bit) : high >> (bit - 4)) &
                                 (kBits == 5 ? 0x10101010 : 0x30303030);
        }
      }
    }
    const auto scaled = [&](int64_t row, int64_t factor_row) {
      const Floats scale = Load(reinterpret_cast<const Fp16*>(scales) + row * kPanelWidth + column);
      if constexpr (!kHasFactors) return scale;
      return scale *
             Load(reinterpret_cast<const int8_t*>(group) + factor_row * kPanelWidth + column);
    };
    weights.scales[0] = scaled(0, 0);
    if constexpr (kParts == 2) weights.scales[1] = scaled(0, 1);
    if constexpr (kHasOffsets) weights.offsets = scaled(1, 1);
  }

  // Turns the integer products of one part into its share of the outputs.
  [[gnu::always_inline]] static Floats AddScaled(Floats sums, Ints products, const Rounded& x,
                                                 const Weights& weights, int part) {
    const Floats whole = __builtin_convertvector(products, Floats);
    if constexpr (kHasOffsets)
      return whole * x.scale * weights.scales[0] + (weights.offsets * x.sums[0] + sums);
    return (whole * x.scale + x.sums[part]) * weights.scales[part] + sums;
  }

  template <int kRows, int kVectors>
  [[gnu::always_inline]] static void AddRows(const Weights (&weights)[kVectors], const Rounded* x,
                                             float* __restrict sums) {
    constexpr int kLength = kSteps / kParts;
    constexpr int kSums = kRows * kVectors;
#pragma GCC unroll 2
    for (int part = 0; part < kParts; ++part) {
      Ints products[kSums] = {};
      [[maybe_unused]] Shorts pairs[kSums] = {};
#pragma GCC unroll 16
      for (int step = part * kLength; step < (part + 1) * kLength; ++step) {
#pragma GCC unroll 16
        for (int i = 0; i < kSums; ++i) {
          const Ints inputs = Ints{} + x[i / kVectors].steps[step];
          const Ints& own = weights[i % kVectors].steps[step];
#ifdef RIDGELINE_VNNI
          products[i] = AddFourProducts(products[i], own, inputs);
#else
          if constexpr (kWidens) {
            products[i] += PairsOfShorts(inputs, own);
            Pin(products[i]);
          } else {
            pairs[i] += PairsOfBytes(own, inputs);
            Pin(pairs[i]);
            if ((step + 1) % kStepsInShort != 0) continue;
            products[i] += PairsOfShorts(pairs[i], Shorts{} + 1);
            pairs[i] = Shorts{};
          }
#endif
        }
      }
#pragma GCC unroll 16
      for (int i = 0; i < kSums; ++i) {
        float* const sum = sums + i / kVectors * kPanelWidth + i % kVectors * kLanes;
        Store(AddScaled(Load(sum), products[i], x[i / kVectors], weights[i % kVectors], part), sum);
      }
    }
  }

  // Walks along a panel.
  struct Cursor {
    const char* next;
    const char* scales = nullptr;
    const char* group = nullptr;

    [[gnu::always_inline]] void Enter(int64_t index) {
      if (!kHasFactors || index % 8 == 0) {
        scales = next;
        next += kLayout.shared_bytes;
      }
      group = next;
      next += kLayout.group_bytes;
    }
  };

  // A few vectors of a group are unpacked once, and then every row goes by them, `kRows` at a time.
  template <int kRows>
  static void AddPanel(const char* panel, const char* end, int64_t in, const Rounded* x,
                       int64_t rows, float* sums) {
    constexpr int kVectors = kRows == 1 && kHasVnni ? 1 : 2;
    constexpr int64_t kPasses = kPanelWidth / kLanes / kVectors;
    constexpr int64_t kPassBytes = (kLayout.group_bytes + kLayout.shared_bytes / 8) / kPasses;
    const int64_t bytes_ahead = rows <= kFewRows ? 8192 : 4096;
    const bool across_pages = kRows == 1 && __builtin_cpu_is("intel");
    // Fetches are spread among the rows, since a burst of them stalls the arithmetic behind it.
    const int64_t fetch_step = kRows == 1 ? kPassBytes : kPassBytes / (rows / kRows);
    const char* fetched = panel - reinterpret_cast<uintptr_t>(panel) % kPlaneBytes;
    const char* reached = panel;
    const char* const limit = LimitAcrossPages(end);
    Cursor at{panel};
    for (int64_t index = 0; index < in / kGroupDepth; ++index, x += rows) {
      at.Enter(index);
      const int64_t lead = Least(bytes_ahead, end - reached - kPasses * kPassBytes);
      for (int64_t column = 0; column < kPanelWidth; column += kVectors * kLanes) {
        const char* ahead = reached + lead;
        reached += kPassBytes;
        for (; across_pages && fetched < Least(reached, limit); fetched += kPlaneBytes)
          FetchAcrossPages(fetched);
        Weights weights[kVectors];
#pragma GCC unroll 4
        for (int v = 0; v < kVectors; ++v)
          Unpack(at.scales, at.group, column + v * kLanes, weights[v]);
        int64_t row = 0;
        for (; row + kRows <= rows; row += kRows, ahead += fetch_step) {
          for (int64_t line = 0; !across_pages && line < fetch_step; line += kCacheLine)
            __builtin_prefetch(ahead + line);
          AddRows<kRows>(weights, x + row, sums + row * kPanelWidth + column);
        }
        for (; kRows > 1 && row < rows; ++row)
          AddRows<1>(weights, x + row, sums + row * kPanelWidth + column);
      }
    }
  }

#ifdef RIDGELINE_AMX
  static constexpr int64_t kTileRows = 16;
  static constexpr int kPartSteps = kSteps / kParts;
  using TileProducts = Ints[kTileRows][4];

  // Tiles 0 to 3 hold products, 4 activations, and 5 to 7 weights.
  static void StartTiles() {
    struct alignas(kCacheLine) {
      uint8_t palette = 1;
      uint8_t zeros[15] = {};
      uint16_t bytes[16] = {64, 64, 64, 64, 4 * kPartSteps, 64, 64, 64};
      uint8_t rows[16] = {16, 16, 16, 16, 16, kPartSteps, kPartSteps, kPartSteps};
    } const configuration;
    ConfigureTiles(&configuration);
  }

  static void MultiplyTile(const Weights (&weights)[4], const Rounded* x, int part,
                           TileProducts& products) {
    LoadTile<4>(x->steps + part * kPartSteps, sizeof(Rounded));
    const auto multiply = [&]<int kVector>() {
      LoadTile<5 + kVector % 3>(weights[kVector].steps + part * kPartSteps, sizeof(Ints));
      MultiplyTiles<kVector, 4, 5 + kVector % 3>();
    };
    multiply.template operator()<0>();
    multiply.template operator()<1>();
    multiply.template operator()<2>();
    multiply.template operator()<3>();
    StoreTile<0>(&products[0][0], sizeof products[0]);
    StoreTile<1>(&products[0][1], sizeof products[0]);
    StoreTile<2>(&products[0][2], sizeof products[0]);
    StoreTile<3>(&products[0][3], sizeof products[0]);
  }

  // A group's scales end every sum, so the tiles multiply while vectors scale what came before.
  static void AddPanelInTiles(const char* panel, const char* end, int64_t in, const Rounded* x,
                              int64_t rows, float* sums) {
    const int64_t tiles = rows / kTileRows * kParts;
    StartTiles();
    Cursor at{panel};
    for (int64_t index = 0; index < in / kGroupDepth; ++index, x += rows) {
      at.Enter(index);
      const char* const ahead = Least(at.next + kLayout.group_bytes, end - kLayout.group_bytes);
      for (int64_t line = 0; line < kLayout.group_bytes; line += kCacheLine)
        __builtin_prefetch(ahead + line);
      Weights weights[4];
      for (int v = 0; v < 4; ++v) Unpack(at.scales, at.group, v * kLanes, weights[v]);
      TileProducts products[2];
      MultiplyTile(weights, x, 0, products[0]);
      for (int64_t tile = 0; tile < tiles; ++tile) {
        if (const int64_t next = tile + 1; next < tiles)
          MultiplyTile(weights, x + next / kParts * kTileRows, next % kParts, products[next % 2]);
        for (int64_t i = 0, row = tile / kParts * kTileRows; i < kTileRows; ++i, ++row) {
#pragma GCC unroll 4
          for (int v = 0; v < 4; ++v) {
            float* const sum = sums + row * kPanelWidth + v * kLanes;
            Store(AddScaled(Load(sum), products[tile % 2][i][v], x[row], weights[v], tile % kParts),
                  sum);
          }
        }
      }
      for (int64_t row = rows - rows % kTileRows; row < rows; ++row)
        AddRows<1>(weights, x + row, sums + row * kPanelWidth);
    }
    ReleaseTiles();
  }
#endif
};

// Calls `kernel` with a value of that encoding's Blocks.
template <size_t kIndex = 0>
void WithBlocks(Encoding encoding, const auto& kernel) {
  if constexpr (kIndex < kBlockFormats.size()) {
    constexpr BlockFormat kFormat = kBlockFormats[kIndex];
    if constexpr (constexpr bool kQuantized = kFormat.quantized(); kQuantized) {
      if (encoding == kFormat.encoding) return kernel(Blocks<kFormat.encoding>());
    }
    WithBlocks<kIndex + 1>(encoding, kernel);
  }
}

int64_t RoundedBytes(Encoding encoding) {
  int64_t bytes = 0;
  WithBlocks(encoding, [&]<typename B>(B) { bytes = sizeof(typename B::Rounded); });
  return bytes;
}

void RoundRow(Encoding encoding, const float* x, int64_t in, char* into, int64_t stride) {
  WithBlocks(encoding, [&]<typename B>(B) {
    for (int64_t first = 0; first < in; first += kGroupDepth, into += stride)
      B::Round(x + first, *reinterpret_cast<B::Rounded*>(into));
  });
}

void MultiplyIntegerPanel(const Product& product, const char* rounded, int64_t panel,
                          int64_t first_row, int64_t rows) {
  const Panels& weights = product.weights;
  alignas(kCacheLine) float sums[kMaxIntegerRows * kPanelWidth];
  StartWithBias(product, panel, rows, sums);
  if (rows <= kFewRows) ClaimResults(product, panel, first_row, rows);
  WithBlocks(weights.encoding, [&]<typename B>(B) {
    auto* add = &B::template AddPanel<1>;
    if (rows > 1) add = &B::template AddPanel<2>;
#ifdef RIDGELINE_AMX
    if (rows >= B::kTileRows) add = &B::AddPanelInTiles;
#endif
    add(weights.data + panel * weights.panel_bytes, EndOf(weights), weights.in,
        reinterpret_cast<const B::Rounded*>(rounded), rows, sums);
  });
  WriteWithEpilogue<float>(product, panel, first_row, rows, sums);
}

}  // namespace

extern const IntegerKernels kIntegerKernels = {RIDGELINE_ISA_NAME, RoundedBytes, RoundRow,
                                               MultiplyIntegerPanel};

}  // namespace ridgeline::cpu::RIDGELINE_ISA
