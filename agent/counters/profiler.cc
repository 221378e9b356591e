#include "agent/counters/profiler.h"

#include <absl/strings/match.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_replace.h>

#include <algorithm>
#include <array>
#include <cmath>

namespace ridgeline {
namespace {

using Runs = std::vector<std::vector<std::string>>;
using Counts = std::map<Operator, OperatorCounts>;

std::string TextIn(const Profiler::Row& row, const std::string& heading) {
  return row.contains(heading) ? row.at(heading) : "";
}

// Nothing for "n/a".
std::optional<double> NumberIn(const Profiler::Row& row, const std::string& heading) {
  double number = 0;
  const bool read =
      absl::SimpleAtod(absl::StrReplaceAll(TextIn(row, heading), {{",", ""}}), &number);
  return read && std::isfinite(number) && number >= 0 ? std::optional(number) : std::nullopt;
}

// Both tools rename a kernel after its range, which ncu follows with a slash. Null outside any.
OperatorCounts* CountsOf(const std::string& kernel, Counts& counts) {
  const std::string range = kernel.substr(0, kernel.find('/'));
  return std::ranges::count(kOperatorNames, range) > 0 ? &counts[ParseOperator(range)] : nullptr;
}

void AddShare(OperatorCounts::Share& share, double part, double whole) {
  share = {share.part + part, share.whole + whole};
}

// Every card from Turing to Blackwell has these.
constexpr const char* kNcuBytes = "dram__bytes.sum";
constexpr const char* kNcuHits = "lts__t_sectors_lookup_hit.sum";
constexpr const char* kNcuMisses = "lts__t_sectors_lookup_miss.sum";
constexpr const char* kNcuOccupancy = "sm__warps_active.avg.pct_of_peak_sustained_active";
constexpr const char* kNcuTime = "gpu__time_duration.sum";
constexpr std::array kNcuStalls = {
    "barrier",      "branch_resolving", "dispatch_stall",     "drain",
    "lg_throttle",  "long_scoreboard",  "math_pipe_throttle", "membar",
    "mio_throttle", "no_instruction",   "short_scoreboard",   "tex_throttle",
    "wait"};

std::string NcuStall(const char* reason) {
  return absl::StrCat("smsp__warps_issue_stalled_", reason, ".sum");
}

Runs NcuRuns(const std::filesystem::path& folder) {
  std::string metrics =
      absl::StrCat(kNcuBytes, ",", kNcuHits, ",", kNcuMisses, ",", kNcuOccupancy, ",", kNcuTime);
  for (const char* reason : kNcuStalls) metrics += "," + NcuStall(reason);
  // It would otherwise fix the card's clocks.
  std::vector<std::string> run = {
      "--clock-control=none", "--cache-control=all",        "--csv",  "--page=raw",
      "--print-units=base",   "--print-nvtx-rename=kernel", "--nvtx", "--metrics=" + metrics,
      "--log-file",           folder / "counters.csv"};
  for (const std::string_view name : kOperatorNames)
    run.push_back(absl::StrCat("--nvtx-include=", name, "/"));
  return {run};
}

void AddNcuRow(const Profiler::Row& row, double weight, Counts& counts) {
  OperatorCounts* const op = CountsOf(TextIn(row, "Kernel Name"), counts);
  if (op == nullptr) return;
  const auto sum = [&](const std::string& metric) {
    return weight * NumberIn(row, metric).value_or(0);
  };
  op->dram_bytes += sum(kNcuBytes);
  AddShare(op->l2_hits, sum(kNcuHits), sum(kNcuHits) + sum(kNcuMisses));
  if (const auto percent = NumberIn(row, kNcuOccupancy))
    AddShare(op->occupancy, *percent / 100 * sum(kNcuTime), sum(kNcuTime));
  for (const char* reason : kNcuStalls) op->stalls[reason] += sum(NcuStall(reason));
}

std::string NcuRemedy(const std::string& output) {
  return absl::StrContains(output, "ERR_NVGPUCTRPERM")
             ? "load the nvidia module with NVreg_RestrictProfilingToAdminUsers=0, or give the "
               "agent CAP_SYS_ADMIN"
             : "check that this ncu supports the driver, and that nothing else, such as DCGM, "
               "holds the counters";
}

// A card has too few registers to take them in one.
Runs RocprofRuns(const std::filesystem::path& folder) {
  Runs runs = {{"FETCH_SIZE"},
               {"WRITE_SIZE"},
               {"L2CacheHit", "OccupancyPercent"},
               {"MemUnitStalled", "WriteUnitStalled", "ALUStalledByLDS"}};
  for (std::vector<std::string>& run : runs) {
    run.insert(run.begin(), {"--marker-trace", "--kernel-rename", "--output-format", "csv",
                             "--output-directory", folder, "--pmc"});
    run.emplace_back("--");
  }
  return runs;
}

void AddRocprofRow(const Profiler::Row& row, double weight, Counts& counts) {
  const std::optional<double> value = NumberIn(row, "Counter_Value");
  // RDNA cards give 0 for the counters that they hide.
  OperatorCounts* const op = value > 0 ? CountsOf(TextIn(row, "Kernel_Name"), counts) : nullptr;
  if (op == nullptr) return;
  const std::string name = TextIn(row, "Counter_Name");
  const double time = weight * (NumberIn(row, "End_Timestamp").value_or(0) -
                                NumberIn(row, "Start_Timestamp").value_or(0));
  if (name.ends_with("_SIZE")) op->dram_bytes += weight * *value * 1024;
  if (name == "L2CacheHit") AddShare(op->l2_hits, *value / 100 * time, time);
  if (name == "OccupancyPercent") AddShare(op->occupancy, *value / 100 * time, time);
  if (absl::StrContains(name, "Stalled")) op->stalls[name] += *value * time;
}

std::string RocprofRemedy(const std::string&) {
  return "see `rocprofv3 --list-avail`; a Radeon counts only while its "
         "power_dpm_force_performance_level is profile_standard";
}

}  // namespace

const Profiler* ProfilerFor(const std::string& backend) {
  static constexpr Profiler kNcu{
      "ncu", "/usr/local/cuda/bin", "Nsight Compute", NcuRuns, 1, AddNcuRow, NcuRemedy};
  static constexpr Profiler kRocprof{"rocprofv3", "/opt/rocm/bin", "rocprofiler-sdk", RocprofRuns,
                                     2,           AddRocprofRow,   RocprofRemedy};
  return backend == "cuda" ? &kNcu : backend == "rocm" ? &kRocprof : nullptr;
}

}  // namespace ridgeline
