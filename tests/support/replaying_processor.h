#pragma once

#include "runner/torch/processor.h"

namespace ridgeline {

// Stands in for a GPU's graphs: it runs the work once, and never looks at the batch again.
class ReplayingProcessor : public Processor, public Recorder {
 public:
  std::unique_ptr<Tracer> NewTracer(std::vector<Span>& spans) override {
    return HostProcessor().NewTracer(spans);
  }
  std::unique_ptr<Recorder> NewRecorder() override {
    return std::make_unique<ReplayingProcessor>();
  }
  std::function<void()> Record(const std::function<void()>& work) override {
    ++recordings;
    work();
    return work;
  }

  static inline int recordings = 0;
};

}  // namespace ridgeline
