#include <gmock/gmock.h>

#include "runner/sdk/matmul_workload.h"
#include "tests/support/errors.h"
#include "tests/support/fake_meter.h"

namespace ridgeline {
namespace {

// Multiplies matrices of ones, on a device that computes `width` blocks at a time.
class FakeMultiplier : public Multiplier, public FakeMeter {
 public:
  void Prepare(const MatmulCase&, const Slice& slice) override { slice_ = slice; }

  void Multiply() override {
    const int64_t blocks = slice_.rows * slice_.columns / (kMatmulBlock * kMatmulBlock);
    const int64_t waves = (blocks + width - 1) / width;
    longest_seconds = std::max(longest_seconds, waves * block_seconds);
    now += waves * block_seconds;
  }

  std::span<const float> Result() override {
    result_.assign(slice_.rows * kMatmulSize, kMatmulSize);
    result_[(slice_.rows - 1) * kMatmulSize + slice_.columns - 1] += last_entrys_error;
    return result_;
  }

  int64_t width = 1;
  double block_seconds = 0.01;
  float last_entrys_error = 0;
  double longest_seconds = 0;

 private:
  Slice slice_;
  std::vector<float> result_;
};

class MatmulTest : public ::testing::Test {
 protected:
  int64_t BlocksInARun() {
    const auto workload = NewMatmulWorkload(device_, ones_, {{}}, device_);
    Evidence evidence;
    workload->Check(0, evidence);
    return workload->Start(0)->steps();
  }

  FakeMultiplier device_;
  Operands ones_{std::vector<float>(kMatmulSize * kMatmulSize, 1),
                 std::vector<float>(kMatmulSize* kMatmulSize, 1)};
};

TEST_F(MatmulTest, GrowsTheSliceUntilTheDeviceIsFull) {
  EXPECT_EQ(BlocksInARun(), 8);
  device_.width = 64;
  device_.block_seconds = 0.06;
  EXPECT_EQ(BlocksInARun(), 128) << "a run was long enough from the start, with most units idle";
}

TEST_F(MatmulTest, NeverDoublesADispatchPastHalfASecond) {
  for (const double seconds : {0.001, 0.049, 0.2, 0.3}) {
    device_.block_seconds = seconds;
    BlocksInARun();
    EXPECT_LT(device_.longest_seconds, 0.5);
  }
}

TEST_F(MatmulTest, OneWrongEntryFailsTheCase) {
  device_.last_entrys_error = 500;
  EXPECT_THAT(ErrorFrom([&] { BlocksInARun(); }), ::testing::HasSubstr("the product is wrong"));
}

}  // namespace
}  // namespace ridgeline
