#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "measure/formats.h"
#include "measure/work.h"

namespace ridgeline {

// Gives a runner its device's measured FLOP/s, which it needs before its first request.
inline constexpr const char* kDeviceFlopsVariable = "RIDGELINE_DEVICE_FLOPS";

// How a model is to be run. An engine that cannot do exactly this throws Fault::kUnsupported.
struct Setup {
  std::string backend;
  Precision precision = Precision::kFp32;
  Kernels kernels = Kernels::kTuned;
  int threads = 0;     // CPU only.
  std::string device;  // An EngineDevice's key. If empty, the back end's first device.

  std::optional<KvType> kv_type;  // If not the precision's own.
  std::string sparsity;           // As measure/sparsity.h has it. The weights come pruned.

  Formats formats() const { return {precision, kv_type}; }
  bool operator==(const Setup&) const = default;
};

// A device as an engine sees it. What the engine cannot tell is empty or 0.
struct EngineDevice {
  std::string key;  // Names it in a Setup, whatever order the devices come in next time.
  std::vector<Precision> precisions;
  std::string name;
  std::string kind;
  std::string vendor;
  std::string driver;
  std::string uuid;         // As "GPU-…", and only if no other card in the world has it.
  std::string pci_address;  // As "0000:c4:00.0".
  int64_t memory_bytes = 0;
  int64_t cache_bytes = 0;  // Of a GPU's last-level cache.
  std::map<std::string, std::string> facts;
};

struct Backend {
  std::string name;
  std::string engine_version;
  std::vector<EngineDevice> devices;
  std::string problem;  // Why it has no device.
};

}  // namespace ridgeline
