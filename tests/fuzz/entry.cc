#include "tests/fuzz/fuzzing.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  ridgeline::Fuzz({reinterpret_cast<const char*>(data), size});
  return 0;
}
