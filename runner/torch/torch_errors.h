#pragma once

#include <c10/core/InferenceMode.h>
#include <c10/util/Exception.h>

#include <string_view>

#include "model/error.h"

namespace ridgeline {

// The edge around libtorch: runs `call`, and turns libtorch's exceptions into Error.
template <typename Call>
auto CallWithAutograd(const Call& call) {
  try {
    return call();
  } catch (const c10::Error& error) {
    const std::string_view text = error.what_without_backtrace();
    const auto has = [&](const char* part) { return text.find(part) != std::string_view::npos; };
    if (has("DefaultCPUAllocator")) throw Error(Fault::kOutOfMemory, text);
    // The runtime and its libraries also allocate behind libtorch's back.
    if (dynamic_cast<const c10::OutOfMemoryError*>(&error) != nullptr || has("out of memory") ||
        has("_STATUS_ALLOC_FAILED") || has("insufficient resources"))
      throw Error(Fault::kOutOfMemory,
                  "out of device memory; lower the batch size or sequence length: ", text);
    // After most errors of a GPU's runtime, every later call of the process fails too.
    throw Error(has("CUDA") || has("HIP") ? Fault::kEngineLost : Fault::kInternal, text);
  }
}

template <typename Call>
auto CallTorch(const Call& call) {
  const c10::InferenceMode no_autograd;
  return CallWithAutograd(call);
}

}  // namespace ridgeline
