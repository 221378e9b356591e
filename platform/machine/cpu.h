#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "platform/machine/system_files.h"
#include "ridgeline/v1/types.pb.h"

namespace ridgeline {

// The logical CPUs that this process may run on.
std::vector<int> AllowedCpus();

// "/sys/devices/system/cpu/cpu3"
std::string CpuFolder(int cpu);

// The data caches of one level that some CPUs use. A shared cache counts once.
struct CacheLevel {
  int64_t level = 0;
  int64_t count = 0;
  int64_t total_bytes = 0;
};

struct Topology {
  int64_t physical_cores = 0;
  std::vector<CacheLevel> caches;  // From the innermost.
};

// Of these logical CPUs, from hwloc. It is empty where that cannot tell.
Topology TopologyOf(const std::vector<int>& cpus);

// The CPU as a device, but for its ids and what its engine says.
v1::Device DescribeCpu(const SystemFiles& files, const std::vector<int>& cpus);

}  // namespace ridgeline
