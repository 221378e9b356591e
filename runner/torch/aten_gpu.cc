// Everything here goes through libtorch's device-neutral API, so it compiles in every build.

#include <ATen/Context.h>
#include <ATen/DeviceAccelerator.h>
#include <c10/core/Event.h>
#include <c10/core/impl/VirtualGuardImpl.h>
#include <torch/csrc/profiler/stubs/base.h>

#include <deque>

#include "runner/torch/gpu_driver.h"

namespace ridgeline {
namespace {

// Takes the device's own time, and marks each operator as a range for Nsight and rocprof.
class EventTracer : public Tracer {
 public:
  EventTracer(at::Device device, std::vector<Span>& spans) : device_(device), spans_(spans) {}

  void Begin(Operator op) override {
    if (ranges_.enabled()) ranges_.rangePush(std::string(Name(op)).c_str());
    operators_.push_back(op);
    Record();
  }

  void End() override {
    Record();
    if (ranges_.enabled()) ranges_.rangePop();
  }

  void Flush() override {
    for (; flushed_ < operators_.size(); ++flushed_) {
      const c10::Event& start = events_[2 * flushed_];
      spans_.push_back({operators_[flushed_], events_.front().elapsedTime(start) / 1e3,
                        start.elapsedTime(events_[2 * flushed_ + 1]) / 1e3});
    }
  }

 private:
  void Record() {
    // The default flag turns timing off.
    events_.emplace_back(device_.type(), c10::EventFlag::BACKEND_DEFAULT)
        .record(at::accelerator::getCurrentStream(device_.index()));
  }

  const torch::profiler::impl::ProfilerStubs& ranges_ = *torch::profiler::impl::cudaStubs();
  at::Device device_;
  std::vector<Span>& spans_;
  std::vector<Operator> operators_;
  std::deque<c10::Event> events_;  // Two for each operator.
  size_t flushed_ = 0;
};

class AtenGpu : public Gpu {
 public:
  AtenGpu(at::Device device, RecorderMaker new_recorder)
      : new_recorder_(new_recorder), device_(device) {
    at::globalContext().lazyInitDevice(device.type());
    at::accelerator::setDeviceIndex(device.index());
    // One stream for everything, since the default one cannot be captured.
    at::accelerator::setCurrentStream(
        c10::impl::VirtualGuardImpl(device.type()).getStreamFromGlobalPool(device));
  }

  void Synchronize() override { at::accelerator::synchronizeDevice(device_.index()); }

  std::unique_ptr<Tracer> NewTracer(std::vector<Span>& spans) override {
    return std::make_unique<EventTracer>(device_, spans);
  }

  std::unique_ptr<Recorder> NewRecorder() override { return new_recorder_(); }
  void ReleaseMemory() override { at::accelerator::emptyCache(); }

  void ResetPeakMemory() override { at::accelerator::resetPeakStats(device_.index()); }

  // Reserved and not allocated, which would miss the temporaries of a replayed graph.
  int64_t PeakMemoryBytes() override {
    return at::accelerator::getDeviceStats(device_.index()).reserved_bytes[0].peak;
  }

  at::Device device() const override { return device_; }

 private:
  RecorderMaker new_recorder_;
  at::Device device_;
};

}  // namespace

std::unique_ptr<Gpu> OpenAtenGpu(int index, RecorderMaker new_recorder) {
  return std::make_unique<AtenGpu>(at::Device(at::kCUDA, static_cast<c10::DeviceIndex>(index)),
                                   new_recorder);
}

}  // namespace ridgeline
