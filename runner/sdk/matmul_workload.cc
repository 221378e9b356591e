#include "runner/sdk/matmul_workload.h"

#include <algorithm>

#include "model/error.h"

namespace ridgeline {
namespace {

constexpr double kTolerance = 1e-4;

class MatmulRun : public Runnable {
 public:
  MatmulRun(Multiplier& multiplier, const MatmulCase& c, const Slice& slice)
      : multiplier_(multiplier),
        blocks_(slice.rows * slice.columns / (kMatmulBlock * kMatmulBlock)) {
    multiplier.Prepare(c, slice);
  }

  void Run() override { multiplier_.Multiply(); }
  int64_t steps() const override { return blocks_; }

 private:
  Multiplier& multiplier_;
  int64_t blocks_;
};

class MatmulWorkload : public Workload {
 public:
  MatmulWorkload(Multiplier& multiplier, const Operands& operands, std::vector<MatmulCase> cases,
                 Meter& meter)
      : multiplier_(multiplier),
        operands_(operands),
        cases_(std::move(cases)),
        slices_(cases_.size()),
        meter_(meter) {}

  size_t size() const override { return cases_.size(); }

  void Check(size_t index, Evidence& evidence) override {
    const Slice& slice = slices_[index] = GrowSlice(cases_[index]);
    evidence.conditions = {{"slice_rows", slice.rows}, {"slice_columns", slice.columns}};
    if (multiplier_.warp_size() > 0) evidence.conditions["warp_size"] = multiplier_.warp_size();
    const double error = ProductError(operands_, slice, multiplier_.Result());
    if (!(error <= kTolerance)) {
      throw Error(Fault::kInternal,
                  "the product is wrong, so nothing was timed: its relative error is ", error,
                  ", and fp32 allows ", kTolerance,
                  "; update the device's driver, and report it if that does not help");
    }
    evidence.conditions["product_error"] = error;
  }

  std::unique_ptr<Runnable> Start(size_t index) override {
    return std::make_unique<MatmulRun>(multiplier_, cases_[index], slices_[index]);
  }

  std::optional<int64_t> PeakDeviceMemoryBytes() override {
    const int64_t bytes = multiplier_.device_bytes();
    return bytes > 0 ? std::optional(bytes) : std::nullopt;
  }

 private:
  // Doubles it until a run is long enough to time and has begun to grow with it, which shows that
  // the device is full. Leaves the last run's result.
  Slice GrowSlice(const MatmulCase& c) {
    constexpr double kLongEnough = 0.05;
    constexpr double kTooLongToDouble = 0.25;
    Slice slice;
    for (double before = kTooLongToDouble;;) {
      multiplier_.Prepare(c, slice);
      const double seconds = std::min(TimeRun(), TimeRun());  // The first may compile the kernel.
      const bool full = seconds >= kLongEnough && seconds >= 1.7 * before;
      if (full || seconds >= kTooLongToDouble || slice.rows == kMatmulSize) return slice;
      (slice.columns == slice.rows ? slice.columns : slice.rows) *= 2;
      before = seconds;
    }
  }

  double TimeRun() {
    const double start = meter_.Seconds();
    multiplier_.Multiply();
    return meter_.Seconds() - start;
  }

  Multiplier& multiplier_;
  const Operands& operands_;
  std::vector<MatmulCase> cases_;
  std::vector<Slice> slices_;
  Meter& meter_;
};

}  // namespace

std::unique_ptr<Workload> NewMatmulWorkload(Multiplier& multiplier, const Operands& operands,
                                            std::vector<MatmulCase> cases, Meter& meter) {
  return std::make_unique<MatmulWorkload>(multiplier, operands, std::move(cases), meter);
}

}  // namespace ridgeline
