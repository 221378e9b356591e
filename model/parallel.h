#pragma once

#include <cstdint>
#include <functional>

namespace ridgeline {

// Cuts [0, count) into a range for each CPU that the process may use, and runs them side by side.
// Under a million `operations` in all it stays on this thread. `work` must not throw.
void InParallel(int64_t count, double operations,
                const std::function<void(int64_t begin, int64_t end)>& work);

}  // namespace ridgeline
