#pragma once

namespace ridgeline {

// Gives a runner its device's measured FLOP/s, which it needs before its first request.
inline constexpr const char* kDeviceFlopsVariable = "RIDGELINE_DEVICE_FLOPS";

}  // namespace ridgeline
