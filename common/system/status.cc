#include "common/system/status.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_split.h>

#include <iostream>

#include "common/system/log.h"
#include "common/text/text.h"
#include "model/error.h"

namespace ridgeline {

static constexpr const char* kUndecidedMark = "ridgeline/undecided";

absl::Status UndecidedError(std::string_view message) {
  absl::Status status = absl::AbortedError(message);
  status.SetPayload(kUndecidedMark, absl::Cord());
  return status;
}

int ExitWith(const absl::Status& status) {
  if (status.ok()) return 0;
  const bool interrupted = absl::IsCancelled(status);
  if (CurrentLogFormat() == LogFormat::kJson) {
    Log(Severity::kError, status.message());
  } else {
    if (!interrupted) std::cerr << "error: ";
    for (const std::string_view line : absl::StrSplit(status.message(), '\n'))
      std::cerr << Printable(line) << '\n';
  }
  if (interrupted) return kExitInterrupted;
  if (status.GetPayload(kUndecidedMark)) return kExitUndecided;
  return absl::IsInvalidArgument(status) || absl::IsNotFound(status) ? kExitBadInput : kExitFailure;
}

absl::Status WithContext(const absl::Status& status, std::string_view context) {
  if (status.ok()) return status;
  return {status.code(), absl::StrCat(context, ": ", status.message())};
}

absl::Status ToStatus(const std::exception& error) {
  const auto* known = dynamic_cast<const Error*>(&error);
  switch (known != nullptr ? known->fault() : Fault::kInternal) {
    case Fault::kInvalid:
      return absl::InvalidArgumentError(error.what());
    case Fault::kUnsupported:
      return absl::UnimplementedError(error.what());
    case Fault::kOutOfMemory:
      return absl::ResourceExhaustedError(error.what());
    case Fault::kEngineLost:
      return absl::AbortedError(error.what());
    case Fault::kInternal:
      break;
  }
  return absl::InternalError(error.what());
}

}  // namespace ridgeline
