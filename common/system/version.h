#pragma once

namespace ridgeline {

const char* Version();

// As `git describe --dirty` gives it, or "unknown". Only the two programs link it.
const char* Commit();

}  // namespace ridgeline
