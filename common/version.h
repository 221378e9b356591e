#pragma once

namespace ridgeline {

const char* Version();

}  // namespace ridgeline
