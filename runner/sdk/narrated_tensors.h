#pragma once

#include <functional>
#include <memory>

#include "measure/protocol.h"
#include "model/tensor_source.h"
#include "runner/sdk/process_meter.h"

namespace ridgeline {

// Says about once a second how much of a model has been read for the activity at hand.
class NarratedTensors : public TensorSource {
 public:
  using Listener = std::function<void(const protocol::Progressed&)>;

  // `meter` must outlive it.
  NarratedTensors(std::unique_ptr<TensorSource> real, Meter& meter, Listener listener)
      : real_(std::move(real)),
        meter_(meter),
        listener_(std::move(listener)),
        total_(static_cast<double>(Parameters(real_->architecture()))) {}

  // Nothing is said while it is empty.
  void Begin(std::string activity) {
    activity_ = std::move(activity);
    numbers_ = 0;
    said_at_ = meter_.Seconds();
  }

  const Architecture& architecture() const override { return real_->architecture(); }
  Encoding EncodingOf(const TensorId& id) const override { return real_->EncodingOf(id); }

  EncodedRows Read(const TensorId& id, int64_t first_row, int64_t rows) const override {
    if (!activity_.empty() && meter_.Seconds() >= said_at_ + 1) {
      listener_({activity_, std::min(numbers_ / total_, 0.99)});  // Some are read twice.
      said_at_ = meter_.Seconds();
    }
    numbers_ += static_cast<double>(rows * SizeOf(architecture(), id).columns);
    return real_->Read(id, first_row, rows);
  }

 private:
  std::unique_ptr<TensorSource> real_;
  Meter& meter_;
  Listener listener_;
  double total_;
  std::string activity_;
  mutable double numbers_ = 0;
  mutable double said_at_ = 0;
};

}  // namespace ridgeline
