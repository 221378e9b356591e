#pragma once

// Included before a kernel's source, this has it report what it would prefetch, and lets a test
// choose the CPU's vendor. The intrinsics come first, since they use the same builtins.
#include <immintrin.h>

namespace ridgeline::cpu {
void NotePrefetch(const void* address, int writes = 0, int locality = 3);
bool PretendsToBe(const char* vendor);
}  // namespace ridgeline::cpu

// NOLINTBEGIN(bugprone-reserved-identifier,readability-identifier-naming)
#define __builtin_prefetch ::ridgeline::cpu::NotePrefetch
#define __builtin_cpu_is ::ridgeline::cpu::PretendsToBe
// NOLINTEND(bugprone-reserved-identifier,readability-identifier-naming)
