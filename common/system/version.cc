#include "common/system/version.h"

namespace ridgeline {

const char* Version() { return RIDGELINE_VERSION; }

}  // namespace ridgeline
