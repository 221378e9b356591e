#include "common/log.h"

#include <atomic>
#include <cstdio>

#include "common/clock.h"
#include "common/text.h"

namespace ridgeline {
namespace {

std::atomic<Severity> threshold = Severity::kInfo;

}  // namespace

void SetLogThreshold(Severity severity) { threshold = severity; }

void LogLine(Severity severity, std::string_view message) {
  if (severity < threshold) return;
  std::fprintf(stderr, "%s %s%s\n", FormatUtc(SystemClock().Now()).c_str(),
               severity == Severity::kWarning ? "warning: " : "", Printable(message).c_str());
}

}  // namespace ridgeline
