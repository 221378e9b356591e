#include "runner/sdk/counters.h"

#include <gmock/gmock.h>
#include <linux/perf_event.h>
#include <sys/mman.h>

#include <latch>
#include <thread>

namespace ridgeline {
namespace {

// Virtual machines hide the CPU's events, but the kernel's own take the same path.
constexpr PerfEvent kPageFaults{PERF_TYPE_SOFTWARE, PERF_COUNT_SW_PAGE_FAULTS};
constexpr PerfEvent kUnknown{PERF_TYPE_SOFTWARE, 999};

void TouchPages(size_t count) {
  constexpr size_t kPage = 4096;
  void* const pages =
      mmap(nullptr, count * kPage, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  madvise(pages, count * kPage, MADV_NOHUGEPAGE);
  for (size_t i = 0; i < count; ++i) static_cast<volatile char*>(pages)[i * kPage] = 1;
  munmap(pages, count * kPage);
}

TEST(CountersTest, CountsEveryThreadAndLeavesARefusedEventUnknown) {
  std::latch start(1);
  std::latch done(1);
  const std::jthread worker([&] {
    start.wait();
    TouchPages(2000);
    done.count_down();
  });
  const auto counts = CountEvents(std::array{kPageFaults, kUnknown}, [&] {
    start.count_down();
    TouchPages(1000);
    done.wait();
  });
  if (!start.try_wait()) {
    start.count_down();
    GTEST_SKIP() << "this system refuses perf_event_open";
  }
  EXPECT_THAT(counts[0], ::testing::Optional(::testing::DoubleNear(3200, 200)));
  EXPECT_EQ(counts[1], std::nullopt);
}

}  // namespace
}  // namespace ridgeline
