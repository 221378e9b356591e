#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "measure/profile.h"

namespace ridgeline {

// Times the operators of one run.
class Tracer {
 public:
  virtual ~Tracer() = default;
  virtual void Begin(Operator op) = 0;
  virtual void End() = 0;
  // Completes the spans so far. The device must have finished them.
  virtual void Flush() {}
};

// Records kernels, so that one launch replays them all. Its recordings share their temporary
// memory, so they run one at a time and keep their results elsewhere.
class Recorder {
 public:
  virtual ~Recorder() = default;

  // May run `work` once. The replay uses the same addresses and sizes, and must not
  // outlive the recorder.
  virtual std::function<void()> Record(const std::function<void()>& work) = 0;
};

// What differs between the CPU and a GPU, apart from the kernels.
class Processor {
 public:
  virtual ~Processor() = default;

  virtual void Synchronize() {}

  // `spans` must outlive the tracer.
  virtual std::unique_ptr<Tracer> NewTracer(std::vector<Span>& spans) = 0;

  // Null if kernels cannot be recorded here.
  virtual std::unique_ptr<Recorder> NewRecorder() { return nullptr; }

  // Gives the device what its allocator has cached.
  virtual void ReleaseMemory() {}
};

// The CPU, whose kernels have finished when they return.
Processor& HostProcessor();

}  // namespace ridgeline
