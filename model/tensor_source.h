#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "model/architecture.h"

namespace ridgeline {

inline constexpr const char* kTokenEmbedding = "wte.weight";
inline constexpr const char* kPositionEmbedding = "wpe.weight";
inline constexpr const char* kUntiedHead = "lm_head.weight";

struct Config {
  Architecture shape;
  double norm_epsilon = 1e-5;
  bool tied_head = true;

  // The [vocab, width] tensor that the output head multiplies by.
  const char* head() const { return tied_head ? kTokenEmbedding : kUntiedHead; }
};

// "h.3." for layer 3.
std::string LayerPrefix(int64_t layer);

// Every tensor of the model with its dims, under the names of Hugging Face's GPT-2. A layer's
// matrices are [in, out].
std::map<std::string, std::vector<int64_t>> TensorsOf(const Config& config);

// A model's numbers, read one tensor at a time so that loading never holds two whole copies.
class Weights {
 public:
  virtual ~Weights() = default;
  virtual const Config& config() const = 0;
  // `name` is a key of TensorsOf(config()). Row-major. Throws Error.
  virtual std::vector<float> Read(const std::string& name) const = 0;
};

// Seeded weights that are the same on every machine. Model digests stand for these exact values.
std::unique_ptr<Weights> RandomWeights(const Architecture& shape, uint64_t seed);

}  // namespace ridgeline
