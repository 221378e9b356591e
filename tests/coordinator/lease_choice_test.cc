#include <absl/strings/str_cat.h>
#include <gmock/gmock.h>

#include "tests/support/scheduling_fixture.h"

namespace ridgeline {
namespace {

using ::testing::ElementsAre;

class LeaseChoiceTest : public SchedulingFixture {
 protected:
  // How many cases each side of the next lease has.
  std::vector<int> SidesOfFirstLease(const std::string& sweep) {
    Connect("a");
    EXPECT_TRUE(Submit(sweep).ok());
    std::vector<int> counts;
    const v1::Lease lease = Acquire("a");
    for (const v1::Side& side : lease.sides()) counts.push_back(side.attempts_size());
    return counts;
  }

  const std::string two_setups_ = kSweep + "kernels: [tuned, plain]\n";
};

TEST_F(LeaseChoiceTest, LendsTheSetupsOfAWorkTogether) {
  EXPECT_THAT(SidesOfFirstLease(two_setups_), ElementsAre(2, 2));
}

TEST_F(LeaseChoiceTest, LendsOneSetupIfTheSweepIsNotPaired) {
  EXPECT_THAT(SidesOfFirstLease(two_setups_ + "measure: {paired: false}"), ElementsAre(2));
}

TEST_F(LeaseChoiceTest, LetsAPinTakeTurnsWithEverySetupAndKeepsWorksWhole) {
  const std::vector<int> sides = SidesOfFirstLease(
      "models: [gpt2, gpt2-medium, gpt2-large]\nsequence_lengths: [1, 2, 3, 4, 5, 6, 7, 8]\n"
      "batch_sizes: 1\nkernels: [tuned, plain]\nthreads: [1, 2, 3]\nmeasure: {max_seconds: 0.1}");
  EXPECT_EQ(sides, std::vector<int>(18, 3));
}

TEST_F(LeaseChoiceTest, CutsTooManySetupsBetweenModelsAfterAWarning) {
  const std::string sweep =
      "models: [gpt2, gpt2-medium, gpt2-large]\nsequence_lengths: 1\nbatch_sizes: 1\n"
      "kernels: [tuned, plain]\nthreads: [1, 2, 3, 4]\nprecisions: [fp32, fp16, bf16]";
  EXPECT_THAT(ParseSweep(sweep, "a")->warnings(),
              ElementsAre(::testing::HasSubstr("only 64 of its 72 set-ups")));
  EXPECT_EQ(SidesOfFirstLease(sweep), std::vector<int>(48, 1));
}

}  // namespace
}  // namespace ridgeline
