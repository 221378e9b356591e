#include "engines/support/group_meter.h"

#include <absl/time/time.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <ctime>
#include <regex>

#include "platform/process/processes.h"

namespace ridgeline {
namespace {

std::vector<pid_t> EngineProcesses() {
  std::set<pid_t> members = WithDescendants({getpid()});
  members.erase(getpid());
  return {members.begin(), members.end()};
}

class GroupMeter : public Meter {
 public:
  explicit GroupMeter(bool holds_model) : holds_model_(holds_model) {}

  double Seconds() override { return ProcessMeter().Seconds(); }
  int64_t UnixNanoseconds() override { return ProcessMeter().UnixNanoseconds(); }
  double SuspendedSeconds() override { return ProcessMeter().SuspendedSeconds(); }
  void Sleep(double seconds) override { ProcessMeter().Sleep(seconds); }
  void ReleaseMemory() override {}

  double CpuSeconds() override {
    double total = 0;
    for (const pid_t member : members_) {
      clockid_t clock{};
      timespec time{};
      if (clock_getcpuclockid(member, &clock) == 0 && clock_gettime(clock, &time) == 0)
        total += absl::ToDoubleSeconds(absl::DurationFromTimespec(time));
    }
    return total;
  }

  // It starts each turn.
  void ResetPeakMemory() override {
    members_ = EngineProcesses();
    was_reset_ = holds_model_ && std::ranges::all_of(members_, ResetPeakMemoryOf);
  }

  std::optional<int64_t> PeakMemoryBytes() override {
    int64_t bytes = 0;
    for (const pid_t member : members_) bytes += MemoryOf(member, "VmHWM").value_or(0);
    return was_reset_ ? std::optional(bytes) : std::nullopt;
  }

 private:
  bool holds_model_;
  std::vector<pid_t> members_;
  bool was_reset_ = false;
};

}  // namespace

std::unique_ptr<Meter> NewGroupMeter(bool holds_model) {
  return std::make_unique<GroupMeter>(holds_model);
}

void EndEngineProcesses() {
  for (const pid_t member : EngineProcesses()) kill(member, SIGKILL);
}

bool GroupUsesGpu() {
  static const std::regex device(R"(/dev/(nvidia\d+|kfd|dxg|dri/renderD\d+))");
  for (const pid_t member : EngineProcesses()) {
    for (const std::string& file : OpenFilesOf(member)) {
      if (std::regex_match(file, device)) return true;
    }
  }
  return false;
}

}  // namespace ridgeline
