#include <absl/strings/str_cat.h>
#include <gmock/gmock.h>

#include "common/rpc/lease_sides.h"
#include "tests/support/scheduling_fixture.h"

namespace ridgeline {
namespace {

using ::testing::ElementsAre;

class LeaseChoiceTest : public SchedulingFixture {
 protected:
  // How many cases each side of the next lease has.
  std::vector<int> SidesOfFirstLease(const std::string& sweep, bool takes_turns = true) {
    v1::RegisterRequest registration = Registration("a");
    if (takes_turns) registration.mutable_devices(0)->add_understands(kTakesTurns);
    EXPECT_TRUE(coordinator_->Register(registration).ok());
    EXPECT_TRUE(Submit(sweep).ok());
    std::vector<int> counts;
    for (const v1::Side& side : SidesOf(Acquire("a"))) counts.push_back(side.attempts_size());
    return counts;
  }

  const std::string two_setups_ = kSweep + "kernels: [tuned, plain]\n";
};

TEST_F(LeaseChoiceTest, LendsTheSetupsOfAWorkTogether) {
  EXPECT_THAT(SidesOfFirstLease(two_setups_), ElementsAre(2, 2));
}

TEST_F(LeaseChoiceTest, LendsAnAgentOfTheFirstReleaseOneSetup) {
  EXPECT_THAT(SidesOfFirstLease(two_setups_, /*takes_turns=*/false), ElementsAre(2));
}

TEST_F(LeaseChoiceTest, LendsOneSetupIfTheSweepIsNotPaired) {
  EXPECT_THAT(SidesOfFirstLease(two_setups_ + "measure: {paired: false}"), ElementsAre(2));
}

TEST_F(LeaseChoiceTest, CutsManySetupsBetweenModelsAndKeepsWorksWhole) {
  const std::vector<int> sides = SidesOfFirstLease(
      "models: [gpt2, gpt2-medium, gpt2-large]\nsequence_lengths: [1, 2, 3, 4, 5, 6, 7, 8]\n"
      "batch_sizes: 1\nkernels: [tuned, plain]\nthreads: [1, 2, 3]\nmeasure: {max_seconds: 0.1}");
  EXPECT_EQ(sides, std::vector<int>(12, 5));
}

}  // namespace
}  // namespace ridgeline
