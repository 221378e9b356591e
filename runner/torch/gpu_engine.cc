// Everything here goes through libtorch's device-neutral API, so it compiles in every build.

#include <ATen/Context.h>
#include <ATen/DeviceAccelerator.h>
#include <c10/core/Event.h>
#include <c10/core/impl/VirtualGuardImpl.h>
#include <torch/csrc/profiler/stubs/base.h>

#include <deque>

#include "runner/torch/aten_probes.h"
#include "runner/torch/gpu_driver.h"
#include "runner/torch/packed_integers.h"
#include "runner/torch/sparse_matrices.h"
#include "runner/torch/torch_engine.h"
#include "runner/torch/torch_errors.h"
#include "runner/torch/torch_model.h"
#include "runner/torch/torch_trainer.h"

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

class Gpu : public Processor {
 public:
  Gpu(const GpuDriver& driver, at::Device device) : driver_(driver), device_(device) {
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

  std::unique_ptr<Recorder> NewRecorder() override { return driver_.new_recorder(); }
  void ReleaseMemory() override { at::accelerator::emptyCache(); }

  void ResetPeakMemory() { at::accelerator::resetPeakStats(device_.index()); }

  // Reserved and not allocated, which would miss the temporaries of a replayed graph.
  int64_t PeakMemoryBytes() {
    return at::accelerator::getDeviceStats(device_.index()).reserved_bytes[0].peak;
  }

  at::Device device() const { return device_; }

 private:
  GpuDriver driver_;
  at::Device device_;
};

void ChoosePrecision(Precision precision) {
  const bool tf32 = precision == Precision::kTf32;
  at::Context& context = at::globalContext();
  context.setAllowTF32CuBLAS(tf32);
  context.setAllowTF32CuDNN(tf32);
  if (context.allowTF32CuBLAS() != tf32) {
    throw Error(Fault::kUnsupported, "libtorch will not compute in ", Name(precision),
                "; unset TORCH_ALLOW_TF32_CUBLAS_OVERRIDE for the agent");
  }
  // cuDNN's attention builds a plan for every length of the cache, which takes far longer than a
  // run.
  context.setSDPUseCuDNN(false);
}

class GpuEngine : public Engine {
 public:
  explicit GpuEngine(const GpuDriver& driver) : driver_(driver) {}

  std::vector<Backend> Backends() override { return {driver_.describe()}; }

  std::unique_ptr<Model> Load(const TensorSource& weights, const Setup& setup) override {
    const at::TensorOptions options = Enter(setup);
    const bool in_blocks = RecipeOf(setup.precision).has_value();
    const Packer packer =
        in_blocks ? IntegerPacker(options.device()) : SparsePacker(setup.sparsity, options);
    if (setup.kernels == Kernels::kPlain) {
      RequireOwnKvType(setup);
      if (in_blocks)
        throw Error(Fault::kUnsupported, "libtorch has no stock ", Name(setup.precision),
                    " kernels; use `kernels: tuned`");
      return NewTorchModel(weights, PlainOperators(options),
                           {.processor = &*gpu_, .packer = packer});
    }
    const at::ScalarType cache_type = CacheTypeOf(setup.formats().kv_type);
    if (cache_type == at::kByte)
      throw Error(Fault::kUnsupported, setup.backend, " has no q8_0 KV cache; use fp16");
    // The epilogue may use the hardware's 11-bit tanh, which is no fp32.
    const Fusions fusions{.gelu = setup.precision != Precision::kFp32, .cache_type = cache_type};
    return NewTorchModel(
        weights, FusedOperators(options, fusions),
        {.processor = &*gpu_, .replays = setup.sparsity.empty(), .packer = packer});
  }

  std::unique_ptr<Trainer> NewTrainer(const TensorSource& weights, const Setup& setup) override {
    const at::Device device = Enter(setup).device();
    return NewTorchTrainer(weights, setup, device, *gpu_);
  }

  void ResetPeakDeviceMemory() override {
    CallTorch([&] { gpu_.value().ResetPeakMemory(); });
  }
  std::optional<int64_t> PeakDeviceMemoryBytes() override {
    return CallTorch([&] { return gpu_.value().PeakMemoryBytes(); });
  }

  std::unique_ptr<Multiplier> NewMultiplier(const Setup& setup, const Operands& operands) override {
    if (driver_.new_multiplier == nullptr) return Engine::NewMultiplier(setup, operands);
    return driver_.new_multiplier(Enter(setup).device(), operands);
  }

  std::vector<Probe> Probes(const Setup& setup, std::span<const MemoryLevel> levels) override {
    const at::TensorOptions options = Enter(setup);
    return AtenProbes(options, *gpu_, levels);
  }

 private:
  // Sets the process up to run `setup`.
  at::TensorOptions Enter(const Setup& setup) {
    const Backend backend = driver_.describe();
    const std::string key = DeviceFor(backend, setup).key;
    const auto index = std::ranges::find(backend.devices, key, &EngineDevice::key);
    const at::Device device(at::kCUDA,
                            static_cast<c10::DeviceIndex>(index - backend.devices.begin()));
    if (gpu_ && gpu_->device() != device) {
      throw Error(Fault::kInvalid, "a runner keeps to the first device that it used");
    }
    CallTorch([&] {
      if (!gpu_) gpu_.emplace(driver_, device);
      ChoosePrecision(setup.precision);
    });
    return at::TensorOptions(device).dtype(
        RecipeOf(setup.precision) ? at::kBFloat16 : ActivationType(setup.precision));
  }

  GpuDriver driver_;
  std::optional<Gpu> gpu_;
};

}  // namespace

std::unique_ptr<Engine> NewGpuEngine(const GpuDriver& driver) {
  return std::make_unique<GpuEngine>(driver);
}

}  // namespace ridgeline
