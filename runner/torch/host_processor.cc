#include "runner/sdk/process_meter.h"
#include "runner/torch/processor.h"

namespace ridgeline {
namespace {

class ClockTracer : public Tracer {
 public:
  explicit ClockTracer(std::vector<Span>& spans) : spans_(spans) {}

  void Begin(Operator op) override { spans_.push_back({op, ProcessMeter().Seconds()}); }
  void End() override { spans_.back().seconds = ProcessMeter().Seconds() - spans_.back().start_s; }

 private:
  std::vector<Span>& spans_;
};

class Host : public Processor {
 public:
  std::unique_ptr<Tracer> NewTracer(std::vector<Span>& spans) override {
    return std::make_unique<ClockTracer>(spans);
  }
};

}  // namespace

Processor& HostProcessor() {
  static Host host;
  return host;
}

}  // namespace ridgeline
