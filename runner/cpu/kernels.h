#pragma once

#include <cstdint>
#include <span>
#include "model/formats/encodings.h"

// The tuned CPU kernels that oneDNN lacks, or runs more slowly. They compute in fp32 whatever the
// stored type, allocate no tensors, and use all of OpenMP's threads.
namespace ridgeline::cpu {

// How activations and the KV cache are stored. Only the cache has the last: a head's 8-bit numbers,
// and then an fp16 scale for each group of them.
enum class Number { kFp32, kFp16, kBf16, kScaledBytes };

// Without it, products are slow and fp16 is converted in software.
bool HasAvx2();

// The arguments of Operators::Attend, as plain memory.
struct Attention {
  Number number = Number::kFp32;
  const void* qkv = nullptr;
  void* out = nullptr;
  void* keys = nullptr;  // Null without a cache.
  void* values = nullptr;
  Number cached = Number::kFp32;
  int64_t cached_bytes = 0;  // Of one head at one position.
  int64_t capacity = 0;
  int64_t batch = 0;
  int64_t start = 0;
  int64_t count = 0;
  int64_t heads = 0;
  int64_t kv_heads = 0;
  int64_t head_width = 0;
  int64_t window = 0;
  float scale = 1;
};

void Attend(const Attention& attention);

// The arguments of Operators::Rotate.
struct Rotation {
  Number number = Number::kFp32;
  void* qkv = nullptr;
  const float* angles = nullptr;       // [count, head_width], as RotaryTable has them.
  const float* query_scale = nullptr;  // Both null without norms.
  const float* key_scale = nullptr;
  float epsilon = 0;
  int64_t rows = 0;
  int64_t count = 0;
  int64_t heads = 0;
  int64_t kv_heads = 0;
  int64_t head_width = 0;
};

void Rotate(const Rotation& rotation);

inline constexpr int64_t kPanelWidth = 64;
inline constexpr int64_t kGroupDepth = 32;

// A gated matrix's outputs alternate: this many gates, then as many values. Zeros fill the last.
inline constexpr int64_t kGateWidth = kPanelWidth / 2;

// A matrix is cut into panels of kPanelWidth outputs, and each panel into groups of kGroupDepth
// inputs, padded with zeros. This says what a group holds.
enum class Packing {
  kFp32,       // [input][output]
  kFp16,       // [input][output]
  kBf16Pairs,  // [input / 2][output][2], which is oneDNN's layout too.
  kInt8,       // An fp16 scale for each output, and then [input][output].
  kIntegers,   // See integer_products.h.
};

inline constexpr int64_t kGroupBytes[] = {  // By packing.
    4 * kGroupDepth * kPanelWidth, 2 * kGroupDepth* kPanelWidth, 2 * kGroupDepth* kPanelWidth,
    (2 + kGroupDepth) * kPanelWidth};

struct Panels {
  Packing packing = Packing::kFp32;
  const char* data = nullptr;
  int64_t panel_bytes = 0;
  int64_t in = 0;
  int64_t out = 0;
  Encoding encoding = Encoding::kF32;  // For kIntegers.
};

struct Product {
  Number number = Number::kFp32;  // Of `x` and `result`: fp32, or the type of the weights.
  const void* x = nullptr;        // [rows, in]
  Panels weights;
  const float* bias = nullptr;  // May be null.
  void* result = nullptr;       // [rows, out]
  int64_t result_stride = 0;
  int64_t rows = 0;
  bool gelu = false;
  int64_t gated_width = 0;  // If it is gated: that of `result`.
  bool adds_to_result = false;
  float added_scale = 1;
};

// Fetches weights from memory while it computes, which oneDNN does by turns. Takes any packing.
void Multiply(const Product& product);
// The same for several of one packing, with the threads shared among all of them.
void MultiplyAll(std::span<const Product> products);

// Gates the product of another kernel.
struct Gating {
  Number number = Number::kFp32;
  const void* product = nullptr;  // [rows, whole stretches]
  void* result = nullptr;         // [rows, width]
  int64_t rows = 0;
  int64_t width = 0;
};

void Gate(const Gating& gating);

// Adds to each row of `result` some rows of `parts`, each times its share.
struct Mixing {
  Number number = Number::kFp32;
  const void* parts = nullptr;
  const int64_t* places = nullptr;  // [rows, each], into `parts`.
  const float* shares = nullptr;    // [rows, each]
  void* result = nullptr;
  int64_t rows = 0;
  int64_t each = 0;
  int64_t width = 0;
};

void Mix(const Mixing& mixing);

struct Normalization {
  Number number = Number::kFp32;
  const void* x = nullptr;  // [rows, width]
  const float* scale = nullptr;
  const float* shift = nullptr;  // Null for an RMS norm.
  float epsilon = 0;
  void* result = nullptr;
  int64_t rows = 0;
  int64_t width = 0;
};

void Normalize(const Normalization& normalization);

struct Choice {
  Number number = Number::kFp32;
  const void* logits = nullptr;  // [rows, vocab]
  int64_t rows = 0;
  int64_t vocab = 0;
  int64_t* tokens = nullptr;  // [rows]. Of equal logits, the first wins.
};

void Argmax(const Choice& choice);

inline constexpr int64_t kReadGranule = 1024;

// Each thread reads its share of a buffer `repeats` times.
struct Reading {
  const void* buffer = nullptr;
  int64_t bytes = 0;    // A multiple of kReadGranule times the thread count.
  int64_t streams = 1;  // 1, 2, 4 or 8 side by side.
  int64_t repeats = 1;
  bool prefetches = false;
};

void Read(const Reading& reading);

}  // namespace ridgeline::cpu
