#pragma once

#include <filesystem>
#include <string>

namespace ridgeline {

// What a checkpoint of any family says of itself. What it does not say is empty.
struct ModelLabel {
  std::string family;
  // Of a GGUF file, as "q5_k" and "Q5_K - Medium", which are llama-bench's words. A precision that
  // sweeps can name is spelled as they do, and floating point has no quantization.
  std::string precision;
  std::string quantization;
};

// Throws Error if the header or the config cannot be read.
ModelLabel ReadLabel(const std::filesystem::path& checkpoint);

struct Gguf;
ModelLabel LabelOf(const Gguf& gguf);
// As Ridgeline spells an architecture's name, if it knows the family. Empty for one that is no
// word.
std::string FamilyCalled(const std::string& name);

}  // namespace ridgeline
