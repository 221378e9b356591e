#include "measure/protocol.h"

#include "tests/fuzz/fuzzing.h"
#include "tests/support/errors.h"

namespace ridgeline {
namespace {

// What was understood once must be understood alike when it is sent on.
template <typename Decode>
void Check(const Decode& decode, const std::string& line) {
  std::string encoded;
  ErrorFrom([&] { encoded = protocol::Encode(decode(line)); });
  if (!encoded.empty() && protocol::Encode(decode(encoded)) != encoded) std::abort();
}

}  // namespace

void Fuzz(const std::string& input) {
  Check(protocol::DecodeRequest, input);
  Check(protocol::DecodeEvent, input);
}

}  // namespace ridgeline
