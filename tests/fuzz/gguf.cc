#include "model/checkpoint.h"
#include "model/headers/inventory.h"
#include "model/text/prompts.h"
#include "tests/fuzz/fuzzing.h"
#include "tests/support/errors.h"

namespace ridgeline {

void Fuzz(const std::string& input) {
  const std::filesystem::path file = ScratchFolder().Write("model.gguf", input);
  OpenTokenizer(file, 1000);
  ErrorFrom([&] { ParseLedger(LedgerText(LedgerOf(ReadInventory(file)))); });
  ErrorFrom([&] {
    const auto tensors = OpenCheckpoint(file);
    ForEachTensor(tensors->architecture(), [&](const TensorId& id) { ReadFloats(*tensors, {id}); });
  });
}

}  // namespace ridgeline
