#include "agent/devices/datasheets.h"

#include <fnmatch.h>

#include <array>

namespace ridgeline {
namespace {

// Dense TFLOP/s with sums in fp32, and GB/s, from secondary sources. The Radeons' fp32 assumes dual
// issue, and their bandwidth the fastest memory that they are sold with.
struct Card {
  const char* pattern;
  double fp32;
  double half;
  double bandwidth;
};

constexpr std::array<Card, 7> kCards = {{{"*H100 80GB HBM3", 67, 989, 3350},
                                         {"*A100-SXM4-80GB", 19.5, 312, 2039},
                                         {"*RTX 4090", 82.6, 165, 1008},
                                         {"*RTX 3060", 12.7, 25.5, 360},
                                         {"*Tesla T4", 8.1, 65, 320},
                                         {"*Radeon 780M*", 8.3, 16.6, 120},
                                         {"*Radeon 8060S*", 29.7, 59.4, 256}}};

}  // namespace

std::optional<Datasheet> DatasheetFor(const std::string& device_name, Precision precision) {
  for (const Card& card : kCards) {
    if (fnmatch(card.pattern, device_name.c_str(), FNM_CASEFOLD) != 0) continue;
    Datasheet sheet{.bytes_per_second = card.bandwidth * 1e9};
    if (precision == Precision::kFp32) sheet.flops_per_second = card.fp32 * 1e12;
    if (precision == Precision::kFp16 || precision == Precision::kBf16) {
      sheet.flops_per_second = card.half * 1e12;
    }
    return sheet;
  }
  return std::nullopt;
}

}  // namespace ridgeline
