#pragma once

#include <string>

// Identifiers in the one spelling by which the agent joins what engines and drivers report.
namespace ridgeline {

// "0000:c4:00.0"
std::string PciAddress(unsigned domain, unsigned bus, unsigned device, unsigned function);

// 16 bytes as NVML writes them: "GPU-8f3a2c1e-…".
std::string GpuUuid(const void* bytes);

// "amd", "nvidia" or "intel" for their PCI ids. Empty for any other.
std::string VendorName(unsigned pci_id);

}  // namespace ridgeline
