#include "runner/sdk/counters.h"

#include <linux/perf_event.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <list>

#include "platform/process/processes.h"

namespace ridgeline {
namespace {

// One event in every thread. It starts switched off.
class OpenEvent {
 public:
  explicit OpenEvent(const PerfEvent& event) {
    perf_event_attr attributes{
        .type = event.type, .size = sizeof attributes, .config = event.config};
    attributes.read_format = PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING;
    attributes.disabled = 1;
    attributes.exclude_kernel = 1;  // Which is all that an ordinary user may count.
    attributes.exclude_hv = 1;
    for (const int thread : ThreadIds()) {
      descriptors_.push_back(static_cast<int>(
          syscall(SYS_perf_event_open, &attributes, thread, -1, -1, PERF_FLAG_FD_CLOEXEC)));
    }
  }

  OpenEvent(const OpenEvent&) = delete;

  ~OpenEvent() {
    for (const int descriptor : descriptors_) {
      if (descriptor >= 0) close(descriptor);
    }
  }

  bool is_open() const { return !descriptors_.empty() && std::ranges::min(descriptors_) >= 0; }

  // Never scaled up: on a CPU with two kinds of core, the part that was missed is unlike the rest.
  std::optional<double> Read() const {
    double count = 0;
    double enabled = 0;
    double running = 0;
    for (const int descriptor : descriptors_) {
      uint64_t values[3] = {};
      if (descriptor < 0 || read(descriptor, values, sizeof values) != sizeof values)
        return std::nullopt;
      count += static_cast<double>(values[0]);
      enabled += static_cast<double>(values[1]);
      running += static_cast<double>(values[2]);
    }
    return running > 0.99 * enabled ? std::optional(count) : std::nullopt;
  }

 private:
  std::vector<int> descriptors_;
};

}  // namespace

std::vector<std::optional<double>> CountEvents(std::span<const PerfEvent> events,
                                               const std::function<void()>& work) {
  const std::list<OpenEvent> opened(events.begin(), events.end());
  if (std::ranges::any_of(opened, &OpenEvent::is_open)) {
    prctl(PR_TASK_PERF_EVENTS_ENABLE);  // All that this thread has opened.
    work();
    prctl(PR_TASK_PERF_EVENTS_DISABLE);
  }
  std::vector<std::optional<double>> counts(events.size());
  std::ranges::transform(opened, counts.begin(), &OpenEvent::Read);
  return counts;
}

Counters CountHardwareEvents(const std::function<void()>& work) {
  constexpr PerfEvent kEvents[] = {{PERF_TYPE_HARDWARE, PERF_COUNT_HW_CPU_CYCLES},
                                   {PERF_TYPE_HARDWARE, PERF_COUNT_HW_INSTRUCTIONS},
                                   {PERF_TYPE_HARDWARE, PERF_COUNT_HW_CACHE_MISSES}};
  // Where a core cannot see the last level, as on AMD Zen, the third event counts an inner one.
  const bool sees_last_level =
      OpenEvent(
          {PERF_TYPE_HW_CACHE, PERF_COUNT_HW_CACHE_LL | PERF_COUNT_HW_CACHE_RESULT_MISS << 16})
          .is_open();
  const auto counts = CountEvents(kEvents, work);
  return {counts[0], counts[1], sees_last_level ? counts[2] : std::nullopt};
}

}  // namespace ridgeline
