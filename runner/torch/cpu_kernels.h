#pragma once

#include <cstdint>

#include "runner/torch/panel_product.h"

// The tuned CPU kernels that oneDNN lacks, or has only with copies around them. They compute in
// fp32 whatever the stored type, allocate no tensors, and use all of OpenMP's threads.
namespace ridgeline::cpu {

// The arguments of Operators::Attend, as plain memory.
struct Attention {
  bool bf16 = false;  // Otherwise fp32.
  const void* qkv = nullptr;
  void* out = nullptr;
  void* keys = nullptr;  // Null without a cache.
  void* values = nullptr;
  int64_t capacity = 0;
  int64_t batch = 0;
  int64_t start = 0;
  int64_t count = 0;
  int64_t heads = 0;
  int64_t head_width = 0;
};

void Attend(const Attention& attention);

// Whether Multiply is the faster way for this many rows. With AVX2, oneDNN crosses each panel
// several times, and so reads main memory at under half of its bandwidth.
bool PrefersPanels(int64_t rows);
void Multiply(const PanelProduct& product);

struct Choice {
  bool bf16 = false;
  const void* logits = nullptr;  // [rows, vocab]
  int64_t rows = 0;
  int64_t vocab = 0;
  int64_t* tokens = nullptr;  // [rows]. Of equal logits, the first wins.
};

void Argmax(const Choice& choice);

inline constexpr int64_t kReadGranule = 1024;

// Each thread reads its share of `buffer` `repeats` times, as 1, 2, 4 or 8 streams side by side.
// `bytes` is a multiple of kReadGranule times the thread count.
void Read(const void* buffer, int64_t bytes, int64_t streams, int64_t repeats);

}  // namespace ridgeline::cpu
