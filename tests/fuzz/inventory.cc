#include "model/headers/inventory.h"

#include "tests/fuzz/fuzzing.h"
#include "tests/support/errors.h"

namespace ridgeline {

// A config on the first line, and then the header of its safetensors.
void Fuzz(const std::string& input) {
  const size_t end = std::min(input.find('\n'), input.size());
  const uint64_t length = input.size() - end;
  const std::filesystem::path config = ScratchFolder().Write("config.json", input.substr(0, end));
  ScratchFolder().Write("model.safetensors",
                        std::string(reinterpret_cast<const char*>(&length), sizeof length) +
                            input.substr(end) + std::string(4096, '\0'));
  ErrorFrom([&] { ParseLedger(LedgerText(LedgerOf(ReadInventory(config.parent_path())))); });
  ErrorFrom([&] { ParseLedger(input); });
}

}  // namespace ridgeline
