#version 450
// Each invocation computes one number of the product. Compiled with and without TILED.

layout(local_size_x_id = 0, local_size_y_id = 1) in;
layout(constant_id = 2) const uint kSize = 4096;

layout(binding = 0) readonly buffer Left { float left[]; };
layout(binding = 1) readonly buffer Right { float right[]; };
layout(binding = 2) writeonly buffer Result { float result[]; };
layout(push_constant) uniform Corner { uvec2 corner; };  // Column and row of the dispatch's first.

#ifdef TILED
const uint kDepth = 32;
const uint kColumns = gl_WorkGroupSize.x;
const uint kRows = gl_WorkGroupSize.y;
shared float left_tile[kRows * kDepth];
shared float right_tile[kDepth * kColumns];
#endif

void main() {
  const uint column = corner.x + gl_GlobalInvocationID.x;
  const uint row = corner.y + gl_GlobalInvocationID.y;
  float sum = 0;
#ifdef TILED
  // The workgroup fetches each number once, and all of its invocations use it.
  const uint x = gl_LocalInvocationID.x;
  const uint y = gl_LocalInvocationID.y;
  for (uint first = 0; first < kSize; first += kDepth) {
    for (uint k = 0; k < kDepth; k += kColumns) {
      left_tile[y * kDepth + k + x] = left[row * kSize + first + k + x];
    }
    for (uint k = 0; k < kDepth; k += kRows) {
      right_tile[(k + y) * kColumns + x] = right[(first + k + y) * kSize + column];
    }
    barrier();
    for (uint k = 0; k < kDepth; ++k) sum += left_tile[y * kDepth + k] * right_tile[k * kColumns + x];
    barrier();
  }
#else
  for (uint k = 0; k < kSize; ++k) sum += left[row * kSize + k] * right[k * kSize + column];
#endif
  result[row * kSize + column] = sum;
}
