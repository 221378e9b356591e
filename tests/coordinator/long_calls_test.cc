#include "coordinator/service/long_calls.h"

#include <gmock/gmock.h>

#include <atomic>
#include <latch>
#include <thread>

#include "tests/support/fake_clock.h"

namespace ridgeline {
namespace {

class LongCallsTest : public ::testing::Test {
 protected:
  // Takes the only turn, with a caller that never reads.
  LongCallsTest() { stalled_.wait(); }
  ~LongCallsTest() override { calls_.Stop(); }

  absl::Status RunAnother() {
    return calls_.Run([] {}, [](const LongCalls::Exchange&) { return absl::OkStatus(); });
  }

  FakeClock clock_;
  LongCalls calls_{clock_, {.most_running = 1, .most_waiting = 1}};
  std::latch stalled_{1};
  std::atomic<bool> cancelled_ = false;
  std::jthread holder_{[this] {
    const auto cancel = [this] {
      cancelled_ = true;
      cancelled_.notify_all();
    };
    calls_
        .Run(cancel,
             [this](const LongCalls::Exchange& exchange) {
               exchange([this] {
                 stalled_.count_down();
                 cancelled_.wait(false);
                 return false;
               });
               return absl::OkStatus();
             })
        .IgnoreError();
  }};
};

TEST_F(LongCallsTest, LeavesAnIdleCallAloneForAnHourWhileNobodyWaits) {
  clock_.Advance(absl::Minutes(59));
  calls_.Enforce();
  EXPECT_FALSE(cancelled_);
  clock_.Advance(absl::Minutes(1));
  calls_.Enforce();
  EXPECT_TRUE(cancelled_);
}

TEST_F(LongCallsTest, RefusesPastTheQueueAndEndsAnIdleCallThatIsInTheWay) {
  std::atomic<int> refused = 0;
  std::atomic<int> served = 0;
  const auto ask = [&] {
    const absl::Status status = RunAnother();
    served += status.ok() ? 1 : 0;
    refused += absl::IsResourceExhausted(status) ? 1 : 0;
    refused.notify_all();
  };
  {
    const std::jthread first(ask);
    const std::jthread second(ask);
    refused.wait(0);
    clock_.Advance(absl::Seconds(4));
    calls_.Enforce();
    EXPECT_FALSE(cancelled_);
    clock_.Advance(absl::Seconds(1));
    calls_.Enforce();
  }
  EXPECT_EQ(served, 1);
  EXPECT_EQ(refused, 1);
}

}  // namespace
}  // namespace ridgeline
