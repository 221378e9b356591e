#include "agent/counters/gpu_counters.h"

#include <absl/cleanup/cleanup.h>
#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_split.h>
#include <fcntl.h>

#include <fstream>

#include "common/system/durable_file.h"
#include "common/system/paths.h"
#include "common/system/random_id.h"
#include "common/system/status.h"
#include "common/text/cells.h"
#include "common/text/text.h"

namespace ridgeline {
namespace {

namespace fs = std::filesystem;

// A profiler replays each kernel several times, so the step in the middle stands for all.
std::vector<std::pair<Work, double>> WeightedParts(const Work& work) {
  if (work.new_tokens < 2) return {{work, 1}};
  const Work step{Phase::kDecode, work.sequence_length + work.new_tokens / 2, work.batch_size, 1};
  if (work.phase == Phase::kDecode) return {{step, 1}};
  return {{{work.phase, work.sequence_length, work.batch_size, 1}, 1}, {step, work.new_tokens - 1}};
}

// Passes over what a tool prints before its headings.
void AddCsv(const fs::path& file, const Profiler& profiler, double weight,
            std::map<Operator, OperatorCounts>& counts) {
  std::ifstream stream(file);
  std::vector<std::string> headings;
  for (std::string line; std::getline(stream, line);) {
    const std::vector<std::string> cells =
        SplitCells(line, ',').value_or(std::vector<std::string>());
    if (headings.empty() && line.starts_with('"')) {
      headings = cells;
    } else if (cells.size() == headings.size()) {
      Profiler::Row row;
      for (size_t i = 0; i < cells.size(); ++i) row[headings[i]] = cells[i];
      profiler.add(row, weight, counts);
    }
  }
}

// The line that tells most about a failure.
std::string ComplaintIn(const std::string& output) {
  for (const std::string_view line : absl::StrSplit(output, '\n')) {
    if (absl::StrContainsIgnoreCase(line, "error") || absl::StrContains(line, "\"failed\""))
      return " (" + ValidUtf8(line.substr(0, 300)) + ")";
  }
  return "";
}

class Counting {
 public:
  Counting(const Profiler& profiler, const CountedCase& counted)
      : profiler_(profiler), case_(counted) {}

  // Keeps what the other runs give if one fails.
  absl::Status Run() {
    ASSIGN_OR_RETURN(program_, FindProgram());
    const absl::Cleanup remove = [this] { RemoveFolder(); };
    absl::Status status;
    bool lacks_bytes = false;
    for (const auto& [work, weight] : WeightedParts(case_.work)) {
      for (size_t run = 0; const std::vector<std::string>& arguments : profiler_.runs(folder_)) {
        const absl::Status ran = RunOnce(arguments, work, weight);
        if (run++ < profiler_.runs_for_bytes && !ran.ok()) lacks_bytes = true;
        status.Update(ran);
      }
    }
    has_all_bytes_ = !lacks_bytes;
    return status;
  }

  void Describe(v1::OperatorProfile& op) const {
    const auto found = counts_.find(ParseOperator(op.name()));
    if (found == counts_.end()) return;
    const auto& [bytes, hits, occupancy, stalls] = found->second;
    // A sum that lacks a part would look right.
    if (bytes > 0 && has_all_bytes_) op.set_dram_bytes(bytes);
    if (hits.whole > 0) op.set_l2_hit_rate(hits.part / hits.whole);
    if (occupancy.whole > 0) op.set_occupancy(occupancy.part / occupancy.whole);
    const auto worst =
        std::ranges::max_element(stalls, {}, [](const auto& entry) { return entry.second; });
    if (worst != stalls.end() && worst->second > 0) op.set_stall_reason(worst->first);
  }

 private:
  absl::StatusOr<fs::path> FindProgram() const {
    for (const std::string_view folder :
         absl::StrSplit(absl::StrCat(Env("PATH").value_or(""), ":", profiler_.usual_folder), ':',
                        absl::SkipEmpty())) {
      fs::path program = fs::path(folder) / profiler_.program;
      if (access(program.c_str(), X_OK) == 0) return program;
    }
    return absl::NotFoundError(absl::StrCat(
        profiler_.program, " is not on the agent's PATH; install ", profiler_.package));
  }

  void RemoveFolder() const {
    std::error_code ignored;
    fs::remove_all(folder_, ignored);
  }

  absl::Status RunOnce(std::vector<std::string> command, const Work& work, double weight) {
    RemoveFolder();
    protocol::Load load = case_.load;
    load.narrates = false;
    RETURN_IF_ERROR(WriteDurably(folder_ / "requests",
                                 protocol::Encode(load) + protocol::Encode(protocol::Mark{work})));
    const Descriptor input(open((folder_ / "requests").c_str(), O_RDONLY | O_CLOEXEC));
    const Descriptor output(
        open((folder_ / "output").c_str(), O_WRONLY | O_CREAT | O_CLOEXEC, 0600));
    command.insert(command.begin(), program_);
    command.push_back(case_.runner.program);
    std::map<std::string, std::string> environment = case_.runner.environment;
    environment["LC_ALL"] = "C";  // ncu writes numbers as the locale does.
    ASSIGN_OR_RETURN(const auto process, Subprocess::Start({command, input.get(), output.get(),
                                                            output.get(), environment}));
    constexpr absl::Duration kLook = absl::Milliseconds(250);
    for (absl::Duration waited; !process->Wait(kLook); waited += kLook) {
      if (case_.stop.stop_requested() || waited > case_.patience)
        return absl::DeadlineExceededError(
            absl::StrCat(profiler_.program, " took too long; raise timeout_seconds"));
    }

    std::string printed = ReadWholeFile(folder_ / "output").value_or("");
    std::map<Operator, OperatorCounts> found;
    for (const auto& entry : fs::recursive_directory_iterator(folder_)) {
      const fs::path& file = entry.path();
      if (!file.string().ends_with("counters.csv") &&
          !file.string().ends_with("counter_collection.csv"))
        continue;
      AddCsv(file, profiler_, weight, found);
      AddCsv(file, profiler_, weight, counts_);
      printed += ReadWholeFile(file).value_or("");
    }
    if (found.contains(Operator::kHead)) return absl::OkStatus();  // It ends a pass.
    return absl::UnavailableError(absl::StrCat(profiler_.program, " gave no counts",
                                               ComplaintIn(printed), "; ",
                                               profiler_.remedy(printed)));
  }

  const Profiler& profiler_;
  const CountedCase& case_;
  fs::path program_;
  fs::path folder_ = CacheHome() / "ridgeline/counters" / RandomId();
  std::map<Operator, OperatorCounts> counts_;
  bool has_all_bytes_ = false;
};

}  // namespace

void AddGpuCounters(const Profiler& profiler, const CountedCase& counted, v1::Result& result) {
  Counting counting(profiler, counted);
  const absl::Status status = Capture([&] { return counting.Run(); });
  result.set_counters_error(status.message());
  for (v1::OperatorProfile& op : *result.mutable_operators()) counting.Describe(op);
}

}  // namespace ridgeline
