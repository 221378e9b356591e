#include "agent/runners/ending.h"

#include "common/text/text.h"

namespace ridgeline {

v1::Result EndedWith(v1::Result result, const absl::Status& outcome) {
  result.set_status(outcome.ok()                        ? "ok"
                    : absl::IsUnimplemented(outcome)    ? "skipped"
                    : absl::IsDeadlineExceeded(outcome) ? "timeout"
                                                        : "failed");
  result.set_crashed(absl::IsAborted(outcome));
  result.set_error(ValidUtf8(outcome.message().substr(0, 2000)));
  return result;
}

}  // namespace ridgeline
