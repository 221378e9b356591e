#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "model/ledger.h"

namespace ridgeline {

// What llama-server was started with.
struct LlamaStart {
  std::filesystem::path file;
  std::vector<std::string> devices;  // By its own names, in order. If empty, those in its log.
  std::vector<std::string> args;
};

// The file's ledger, with each stage where the server put it. It has no `places` if all lies on the
// first GPU. The server does not list its tensors, so this is what its rules and arguments give,
// and nothing unless the sizes of its buffers bear that out. Throws Error if the file has no
// ledger.
std::optional<Ledger> PlacedLedger(const std::string& log, const LlamaStart& start);

// Whether any of the arguments is one of these, which have a space on each side.
bool HasArgument(const std::vector<std::string>& args, std::string_view names);

}  // namespace ridgeline
