#include "measure/device_names.h"

#include <iomanip>

#include "model/error.h"

namespace ridgeline {
namespace {

std::string Hex(unsigned value, int digits) {
  return Concat(std::hex, std::setfill('0'), std::setw(digits), value);
}

}  // namespace

std::string PciAddress(unsigned domain, unsigned bus, unsigned device, unsigned function) {
  return Concat(Hex(domain, 4), ":", Hex(bus, 2), ":", Hex(device, 2), ".", Hex(function, 1));
}

std::string GpuUuid(const void* bytes) {
  std::string text = "GPU";
  for (int i = 0; i < 16; ++i) {
    if (i == 0 || i == 4 || i == 6 || i == 8 || i == 10) text += '-';
    text += Hex(static_cast<const unsigned char*>(bytes)[i], 2);
  }
  return text;
}

std::string VendorName(unsigned pci_id) {
  return pci_id == 0x1002 ? "amd" : pci_id == 0x10DE ? "nvidia" : pci_id == 0x8086 ? "intel" : "";
}

}  // namespace ridgeline
