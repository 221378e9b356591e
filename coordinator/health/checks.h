#pragma once

#include <map>
#include <optional>
#include <string>

#include "storage/health.h"

// The table of checks. Each is a function of one device's reading and of what it is held against.
namespace ridgeline::health {

inline constexpr const char* kOk = "ok";
inline constexpr const char* kWarn = "warn";
inline constexpr const char* kUnknown = "unknown";

inline constexpr const char* kBandwidthCheck = "bandwidth";
inline constexpr const char* kComputeCheck = "compute";
inline constexpr const char* kSustainedCheck = "sustained";
inline constexpr const char* kEngineBuildCheck = "engine-build";
inline constexpr const char* kVersionsCheck = "versions";

// The median of some sound readings.
struct Usual {
  storage::Speeds speeds;
  int64_t count = 0;
};

// For each piece of software, how many devices have each version.
using Versions = std::map<std::string, std::map<std::string, int64_t>>;

struct Subject {
  const v1::HealthReading& reading;
  const v1::Device& device;
  const v1::Host& host;
  Usual peers;  // Its count leaves this device out.
  Usual past;
  const Versions& versions;  // Of the devices of its name and back end, itself among them.
};

// Its driver and engines, with their versions.
std::map<std::string, std::string> SoftwareOf(const v1::Device& device);

// Every check that applies to the kind of device.
std::vector<v1::HealthCheck> ChecksOf(const Subject& subject);

// The same, all unknown for one reason.
std::vector<v1::HealthCheck> UnknownChecks(const v1::Device& device, const std::string& reason,
                                           const std::string& remedy);

}  // namespace ridgeline::health
