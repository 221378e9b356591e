#pragma once

#include <map>
#include <nlohmann/json.hpp>

#include "model/formats/stored_tensor.h"

// The GGUF container. ggml's own reader is not used: the coordinator, the agent and a runner that
// is built against pip's PyTorch would all need ggml, and it logs a file's faults or aborts, where
// these must reach the user.
namespace ridgeline {

struct Gguf {
  nlohmann::json metadata = nlohmann::json::object();
  std::map<std::string, StoredTensor> tensors;
};

// Reads the header of a file or all its parts, and checks that they hold each tensor. Throws Error.
Gguf ReadGguf(const std::filesystem::path& file);

// The same without the tokenizer's lists, which are nearly all of a header.
Gguf ReadGgufWithoutTokens(const std::filesystem::path& file, const FileOpener& open = OpenOnDisk);

// Of a type as "Q4_K". 0 for any other word.
double BytesPerNumberIn(std::string_view type);

}  // namespace ridgeline
