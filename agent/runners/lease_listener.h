#pragma once

#include <string>

#include "ridgeline/v1/agent.pb.h"

namespace ridgeline {

// Hears how a lease is going. No call may block, since a case's time runs meanwhile.
class LeaseListener {
 public:
  virtual ~LeaseListener() = default;
  virtual void SetActivity(const std::string& activity) = 0;
  virtual void SetProgress(const v1::Attempt& attempt, double progress) = 0;
  // At most once for each attempt.
  virtual void Report(const v1::Attempt& attempt, v1::Result result) = 0;
};

}  // namespace ridgeline
