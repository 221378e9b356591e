#pragma once

#include <immintrin.h>

#include "runner/cpu/simd.h"

// The instructions that only some CPUs with AVX-512 have. The tests have a second version of this
// file, in plain loops, so that any such CPU can check the kernels around them.
namespace ridgeline::cpu {

#ifdef RIDGELINE_VNNI
// Adds to each lane the four products of its unsigned bytes of `weights` and signed ones of `x`.
static inline Ints AddFourProducts(Ints sums, Ints weights, Ints x) {
  return __builtin_bit_cast(Ints, _mm512_dpbusd_epi32(__builtin_bit_cast(__m512i, sums),
                                                      __builtin_bit_cast(__m512i, weights),
                                                      __builtin_bit_cast(__m512i, x)));
}
#endif

#ifdef RIDGELINE_AMX
// In assembly, since GCC's intrinsics do not tell it which memory they use.
static inline void ConfigureTiles(const void* configuration) {
  asm volatile("ldtilecfg (%0)" : : "r"(configuration) : "memory");
}
static inline void ReleaseTiles() { asm volatile("tilerelease"); }

template <int kTile>
static void LoadTile(const void* from, int64_t stride) {
  asm volatile("tileloadd (%0,%1,1), %%tmm%c2" : : "r"(from), "r"(stride), "i"(kTile) : "memory");
}
template <int kTile>
static void StoreTile(void* into, int64_t stride) {
  asm volatile("tilestored %%tmm%c2, (%0,%1,1)" : : "r"(into), "r"(stride), "i"(kTile) : "memory");
}
// Sets a tile to the product of one of signed bytes with one of unsigned bytes.
template <int kResult, int kSigned, int kUnsigned>
static void MultiplyTiles() {
  asm volatile("tilezero %%tmm%c0\n\ttdpbsud %%tmm%c2, %%tmm%c1, %%tmm%c0"
               :
               : "i"(kResult), "i"(kSigned), "i"(kUnsigned));
}
#endif

}  // namespace ridgeline::cpu
