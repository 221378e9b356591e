#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

// The second workload: a slice of the product of two square fp32 matrices, by textbook kernels. It
// shows what hides memory latency, and is no measure of a device's best.
namespace ridgeline {

inline constexpr int64_t kMatmulSize = 4096;

// Slices are made of square blocks of the result, and `latency_s` is a run's mean time for one.
inline constexpr int64_t kMatmulBlock = 32;
inline constexpr int64_t kMatmulBlockFlops = 2 * kMatmulBlock * kMatmulBlock * kMatmulSize;

inline constexpr int64_t kMostWarps = 32;

enum class MatmulKernel { kNaive, kTiled };
inline constexpr std::array<std::string_view, 2> kMatmulKernelNames = {"naive", "tiled"};

std::string_view Name(MatmulKernel kernel);
// Throws Error for a word that is not in the list.
MatmulKernel ParseMatmulKernel(std::string_view name);

struct MatmulCase {
  MatmulKernel kernel = MatmulKernel::kNaive;
  int64_t warps = 0;  // Of the one workgroup that runs: a power of two. 0 for the whole device.
};

// Of a GPU's threads, each of which computes one number.
struct Workgroup {
  uint32_t columns = 1;
  uint32_t rows = 1;
};

// As square as can be, which lets tiling save the most. Throws Error if the device has no room.
Workgroup WorkgroupFor(const MatmulCase& c, int64_t warp_size, int64_t most_threads);

// The top left corner of the result. Both sizes are multiples of kMatmulBlock.
struct Slice {
  int64_t rows = kMatmulBlock;
  int64_t columns = kMatmulBlock;
};

// Both are row-major, kMatmulSize square.
struct Operands {
  std::vector<float> left;
  std::vector<float> right;
};

// The same on every machine.
Operands MatmulOperands();

// What an engine implements for this workload. Every call may throw Error.
class Multiplier {
 public:
  virtual ~Multiplier() = default;

  // Zeroes the slice, and chooses what Multiply does.
  virtual void Prepare(const MatmulCase& c, const Slice& slice) = 0;
  // Returns once the device has finished.
  virtual void Multiply() = 0;
  // The slice's rows, each of kMatmulSize numbers. Prepare must come before the next Multiply.
  virtual std::span<const float> Result() = 0;

  // 0 on the CPU.
  virtual int64_t warp_size() const { return 0; }
  virtual int64_t device_bytes() const { return 0; }
};

// The relative RMS error of the slice of `result`, after multiplying it and the true product by one
// random vector. That covers every entry without computing the product.
double ProductError(const Operands& operands, const Slice& slice, std::span<const float> result);

}  // namespace ridgeline
