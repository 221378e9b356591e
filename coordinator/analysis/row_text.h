#pragma once

#include <string>
#include <string_view>

#include "coordinator/analysis/result_row.h"

// Parts of a result in words, safe to print.
namespace ridgeline {

// "AMD EPYC (lab-1/cpu:cpu)". Two rows have the same text only if they have the same device.
std::string DeviceText(const ResultRow& row);
// "gpt2-small, fp32, tuned kernels, 2 threads"
std::string SetupText(const ResultRow& row);
// "decode 128×4 +32": the phase, sequence length × batch size, and new tokens.
std::string WorkText(const ResultRow& row);

// A number as `show` writes it. Empty for NULL.
std::string Shown(const ResultRow& row, std::string_view column, std::string (*show)(double));

// "80%". With "~" for estimated costs, and with its basis unless the device's own probes set it.
std::string RoofShareText(const ResultRow& row);

}  // namespace ridgeline
