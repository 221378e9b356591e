#include "runner/cpu/team.h"

#include <gmock/gmock.h>
#include <omp.h>

#include <stdexcept>
#include <vector>

namespace ridgeline::cpu {
namespace {

class TeamTest : public ::testing::TestWithParam<int> {
 protected:
  TeamTest() { omp_set_num_threads(GetParam()); }
  ~TeamTest() override { omp_set_num_threads(usual_); }

 private:
  int usual_ = omp_get_max_threads();
};

INSTANTIATE_TEST_SUITE_P(Threads, TeamTest, ::testing::Values(1, 2, 5));

TEST_P(TeamTest, EachJobSeesAllOfTheOneBefore) {
  constexpr int kJobs = 200;
  std::vector<int> values(16);
  std::vector<int> next(values.size());
  WithStandingTeam([&] {
    for (int job = 0; job < kJobs; ++job) {
      OnEachThread(
          [&] {
#pragma omp for schedule(static) nowait
            for (size_t i = 0; i < values.size(); ++i) next[i] = values[values.size() - 1 - i] + 1;
          },
          /*is_shared=*/job % 3 > 0);
      values.swap(next);
    }
  });
  EXPECT_THAT(values, ::testing::Each(kJobs));
}

TEST_P(TeamTest, AnErrorLeavesThePassAndFreesTheThreads) {
  EXPECT_THROW(WithStandingTeam([] { throw std::runtime_error("no memory"); }), std::runtime_error);
  std::vector<int> came(GetParam());
  OnEachThread([&] { ++came[omp_get_thread_num()]; });
  EXPECT_THAT(came, ::testing::Each(1));
}

}  // namespace
}  // namespace ridgeline::cpu
