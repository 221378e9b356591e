#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "measure/work.h"

namespace ridgeline {

// A cache level, or main memory.
struct MemoryLevel {
  std::string name;
  int64_t capacity_bytes = 0;  // What the threads in use can keep in it. 0 for main memory.
  int64_t probe_bytes = 0;     // How much its probe reads.
  double bytes_per_second = 0;
};

// One pass of one probe.
struct ProbeSample {
  std::string ceiling;  // kCompute, kLaunch, kEagerLaunch or a level's name.
  std::string probe;
  int64_t unix_ns = 0;
  double per_second = 0;  // FLOPs, launches or bytes.
};

inline constexpr const char* kCompute = "compute";
inline constexpr const char* kLaunch = "launch";
inline constexpr const char* kEagerLaunch = "eager-launch";

// Where kCompute is that of integers, the FLOP/s of attention and routers, which stay in fp32.
inline constexpr const char* kFloatCompute = "float-compute";
// Before a precision or an arithmetic: the FLOP/s of its products, for a set-up that has others.
inline constexpr std::string_view kComputeIn = "compute in ";

// What follows that in a ceiling's name. Empty for any other ceiling.
inline std::string_view ArithmeticIn(std::string_view ceiling) {
  return ceiling.starts_with(kComputeIn) ? ceiling.substr(kComputeIn.size()) : "";
}

// How a GPU may multiply, besides in a precision's own floats with sums in fp32.
inline constexpr std::string_view kTf32Arithmetic = "tf32";
inline constexpr std::string_view kFp16SumsArithmetic = "fp16-sums";
inline constexpr std::string_view kInt8Arithmetic = "int8";

// Among a result's conditions: whether its passes were launched as recorded graphs.
inline constexpr const char* kReplayedCondition = "replayed";

// The three ceilings that apply to one run.
struct Roofs {
  double flops_per_second = 0;
  double bytes_per_second = 0;
  double launch_seconds = 0;
  double float_share = 1;  // Of `flops_per_second`, for operators that never compute in integers.
  std::vector<Roofs> elsewhere;  // Those of a split model's further places.
};

// The most that a device was seen to do, at one precision and thread count.
struct Ceilings {
  double flops_per_second = 0;
  double launch_seconds = 0;
  std::vector<MemoryLevel> levels;  // From the smallest to main memory.
  std::vector<ProbeSample> samples;
  bool contended = false;  // Other load ran beside all samples, so they are probably too low.
  // The cost of a launch on its own, if `launch_seconds` is that in a replayed graph. Else 0.
  double eager_launch_seconds = 0;
  std::map<std::string, double> other_compute;  // By the two kinds of name above.
  std::string compute = kCompute;               // Whose samples are behind `flops_per_second`.
  std::vector<Roofs> elsewhere;                 // As there.
};

// A kernel that shows one ceiling, with its buffers.
struct Probe {
  std::string ceiling;
  std::string name;
  double work = 0;            // FLOPs, launches or bytes in one run.
  std::function<void()> run;  // Returns once the device has finished.
};

// Raises each level to the bandwidth of those behind it, since what fits in it fits in them too.
void RaiseToLevelsBehind(std::vector<MemoryLevel>& levels);

// Ceilings::other_compute, which is stored only as samples.
std::map<std::string, double> OtherCompute(const std::vector<ProbeSample>& samples);

// The first of `arithmetics` is that of kCompute. Empty if there are none.
std::string FastestOf(std::span<const std::string> arithmetics, const Ceilings& ceilings);

// The ceilings that apply to a run. Where it is unknown whether that was replayed, only `plain`
// kernels count as launched one by one.
Ceilings AsRun(Ceilings ceilings, Kernels kernels, std::optional<bool> replayed,
               std::string_view arithmetic);

// Takes each ceiling as the best of its samples: noise only ever slows a probe down.
Ceilings BestOf(std::vector<MemoryLevel> levels, std::vector<ProbeSample> samples);

}  // namespace ridgeline
