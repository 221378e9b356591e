#pragma once

#include <cstddef>
#include <vector>

namespace ridgeline {

// While it lives, each command buffer that ggml records starts and ends with a timestamp query.
//
// ggml shows neither its device nor its command buffers. It looks up every Vulkan function by
// vkGetInstanceProcAddr, though, and this program's own definition of that hands it wrappers.
class Timestamps {
 public:
  struct Interval {
    double start_s = 0;  // On the device's clock.
    double seconds = 0;
  };

  // ggml must have opened its device, and be idle. Only one may live at a time.
  Timestamps(size_t most_buffers, double tick_seconds);
  Timestamps(const Timestamps&) = delete;
  ~Timestamps();

  // Of the command buffers so far.
  size_t count() const;
  // One for each. The device must have finished them.
  std::vector<Interval> Read() const;

 private:
  double tick_seconds_;
};

}  // namespace ridgeline
