// A prefetch outside its operand is harmless but for its time, so these tests watch the addresses.
#include <gmock/gmock.h>

#include <algorithm>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "runner/cpu/integer_products.h"
#include "runner/cpu/simd_kernels.h"

namespace ridgeline::cpu {

// clang-format off
namespace avx2 { extern const IntegerKernels kIntegerKernels; }
namespace avx512 { extern const IntegerKernels kIntegerKernels; }
// clang-format on

namespace {

constexpr int64_t kLineBytes = 64;

std::vector<uintptr_t> prefetched;
std::string_view pretended_vendor;

// Zeros that start on a page.
class Operand {
 public:
  explicit Operand(int64_t bytes) : pages_(bytes / sizeof(Page) + 1), bytes_(bytes) {}

  char* data() { return reinterpret_cast<char*>(pages_.data()); }

  // Takes the prefetches of its own bytes off the list, and gives the share of its lines they met.
  double TakePrefetches() {
    std::vector<bool> met((bytes_ + kLineBytes - 1) / kLineBytes);
    std::erase_if(prefetched, [&](uintptr_t address) {
      const uintptr_t offset = address - reinterpret_cast<uintptr_t>(data());
      if (offset >= static_cast<uintptr_t>(bytes_)) return false;
      met[offset / kLineBytes] = true;
      return true;
    });
    return static_cast<double>(std::ranges::count(met, true)) / static_cast<double>(met.size());
  }

 private:
  struct alignas(4096) Page {
    char bytes[4096];
  };

  std::vector<Page> pages_;
  int64_t bytes_;
};

class PrefetchTest : public ::testing::TestWithParam<std::tuple<std::string, std::string>> {
 protected:
  void SetUp() override {
    if (!(wide() ? __builtin_cpu_supports("avx512vl") : __builtin_cpu_supports("avx2")))
      GTEST_SKIP() << "this CPU lacks " << std::get<0>(GetParam());
    pretended_vendor = std::get<1>(GetParam());
    prefetched.clear();
  }

  static bool wide() { return std::get<0>(GetParam()) == "avx512"; }
  static const SimdKernels& Simd() { return wide() ? avx512::kKernels : avx2::kKernels; }

  static int64_t PanelBytes(const Panels& weights) {
    const int64_t groups = (weights.in + kGroupDepth - 1) / kGroupDepth;
    if (weights.packing != Packing::kIntegers)
      return groups * kGroupBytes[static_cast<int>(weights.packing)];
    const IntegerLayout layout = IntegerLayoutOf(FormatOf(weights.encoding));
    return groups * layout.group_bytes + groups / 8 * layout.shared_bytes;
  }

  // Gives the share of the matrix that was prefetched, and expects that nothing else was but
  // results.
  static double PrefetchedInProduct(Panels weights, int64_t rows) {
    const IntegerKernels& integers = wide() ? avx512::kIntegerKernels : avx2::kIntegerKernels;
    const int64_t panels = (weights.out + kPanelWidth - 1) / kPanelWidth;
    weights.panel_bytes = PanelBytes(weights);
    Operand matrix(panels * weights.panel_bytes);
    weights.data = matrix.data();
    Operand x(4 * rows * weights.in);  // Zeros are zeros also once they are rounded.
    Operand result(4 * rows * weights.out);
    const Product product{.x = x.data(),
                          .weights = weights,
                          .result = result.data(),
                          .result_stride = weights.out,
                          .rows = rows};
    for (int64_t panel = 0; panel < panels; ++panel) {
      if (weights.packing == Packing::kIntegers) {
        integers.multiply_panel(product, x.data(), panel, 0, rows);
      } else {
        Simd().multiply_panel(product, panel, 0, rows);
      }
    }
    const double share = matrix.TakePrefetches();
    result.TakePrefetches();
    EXPECT_EQ(std::exchange(prefetched, {}).size(), 0)
        << "packing " << static_cast<int>(weights.packing) << ", " << weights.in << " by "
        << weights.out << ", " << rows << " rows";
    return share;
  }
};

INSTANTIATE_TEST_SUITE_P(EachCpu, PrefetchTest,
                         ::testing::Combine(::testing::Values("avx2", "avx512"),
                                            ::testing::Values("amd", "intel")));

TEST_P(PrefetchTest, ProductsStayWithinTheirMatrix) {
  for (const Packing packing :
       {Packing::kFp32, Packing::kFp16, Packing::kBf16Pairs, Packing::kInt8}) {
    for (const auto& [in, out] : {std::pair(8, 8), {64, 64}, {128, 192}, {411, 202}}) {
      for (const int64_t rows : {1, 2, 3, 6, 7, 13, 19, 40, 132})
        PrefetchedInProduct({.packing = packing, .in = in, .out = out}, rows);
    }
  }
}

TEST_P(PrefetchTest, IntegerProductsStayWithinTheirMatrix) {
  for (const BlockFormat& format : kBlockFormats) {
    if (!format.quantized()) continue;
    for (const int64_t out : {8, 300}) {
      for (const int64_t rows : {1, 2, 7, 16, 35}) {
        PrefetchedInProduct(
            {.packing = Packing::kIntegers, .in = 256, .out = out, .encoding = format.encoding},
            rows);
      }
    }
  }
}

TEST_P(PrefetchTest, LargeProductsStillPrefetchNearlyAll) {
  for (const int64_t rows : {1, 8, 20}) {
    EXPECT_GT(PrefetchedInProduct({.packing = Packing::kInt8, .in = 768, .out = 1536}, rows), 0.9);
    const Panels blocks{
        .packing = Packing::kIntegers, .in = 768, .out = 1536, .encoding = Encoding::kQ4_0};
    EXPECT_GT(PrefetchedInProduct(blocks, rows), 0.9);
  }
  for (const int64_t rows : {8, 20})
    EXPECT_GT(PrefetchedInProduct({.packing = Packing::kFp32, .in = 768, .out = 768}, rows), 0.9);
}

TEST_P(PrefetchTest, AttentionStaysWithinItsRows) {
  constexpr int64_t kWidth = 32;
  for (const auto& [start, count, caches] : {std::tuple(0, 1, false),
                                             {0, 40, false},
                                             {0, 1, true},
                                             {3, 1, true},
                                             {70, 1, true},
                                             {20, 40, true}}) {
    Operand qkv(4 * 3 * kWidth * count);
    Operand out(4 * kWidth * count);
    Operand keys(4 * kWidth * (start + count));
    Operand values(4 * kWidth * (start + count));
    Operand scratch(1 << 20);
    Simd().attend_head({.qkv = qkv.data(),
                        .out = out.data(),
                        .keys = caches ? keys.data() : nullptr,
                        .values = caches ? values.data() : nullptr,
                        .cached_bytes = 4 * kWidth,
                        .capacity = start + count,
                        .batch = 1,
                        .start = start,
                        .count = count,
                        .heads = 1,
                        .kv_heads = 1,
                        .head_width = kWidth},
                       0, 0, 1, reinterpret_cast<float*>(scratch.data()));
    qkv.TakePrefetches();
    values.TakePrefetches();
    EXPECT_EQ(keys.TakePrefetches() > 0.5, count == 1 ? caches : caches && start + count > 32);
    EXPECT_EQ(std::exchange(prefetched, {}).size(), 0) << count << " after " << start;
  }
}

TEST_P(PrefetchTest, TheBandwidthProbeStaysWithinItsShare) {
  for (const int64_t bytes : {kReadGranule, 256 * kReadGranule}) {
    for (const int64_t streams : {1, 4, 8}) {
      Operand buffer(bytes);
      Simd().read({buffer.data(), bytes, streams, /*repeats=*/2, /*prefetches=*/true});
      EXPECT_EQ(buffer.TakePrefetches() > 0.9, bytes > kReadGranule);
      EXPECT_EQ(std::exchange(prefetched, {}).size(), 0) << bytes << " bytes in " << streams;
    }
  }
}

}  // namespace

void NotePrefetch(const void* address, int /*writes*/, int /*locality*/) {
  prefetched.push_back(reinterpret_cast<uintptr_t>(address));
}

bool PretendsToBe(const char* vendor) { return vendor == pretended_vendor; }

}  // namespace ridgeline::cpu
