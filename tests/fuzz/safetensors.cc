#include "model/formats/safetensors.h"

#include "tests/fuzz/fuzzing.h"
#include "tests/support/errors.h"

namespace ridgeline {
namespace {

void Read(const std::string& bytes) {
  ErrorFrom([&] {
    for (const auto& [name, tensor] : ListSafetensors(ScratchFolder().Write("weights", bytes))) {
      const int64_t numbers = tensor.bytes / EncodedBytes(EncodingOf(tensor), 1);
      if (ReadNumbers(tensor, 0, numbers).size() > bytes.size()) std::abort();
    }
  });
}

}  // namespace

// As a whole file, and as a header with the right length before it, which mutations rarely keep.
void Fuzz(const std::string& input) {
  Read(input);
  const uint64_t length = input.size();
  Read(std::string(reinterpret_cast<const char*>(&length), sizeof length) + input +
       std::string(64, '\x3c'));
}

}  // namespace ridgeline
