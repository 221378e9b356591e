#include "common/system/log.h"

#include <atomic>
#include <cstdio>

#include "common/system/clock.h"
#include "common/text/row_writer.h"
#include "common/text/text.h"

namespace ridgeline {
namespace {

std::atomic<Severity> threshold = Severity::kInfo;
std::atomic<LogFormat> line_format = LogFormat::kText;

thread_local HeldLog* held = nullptr;

Cell ValueOf(const Field& field) {
  return std::visit([](const auto& value) { return Cell(value); }, field.value);
}

}  // namespace

void SetLogThreshold(Severity severity) { threshold = severity; }
void SetLogFormat(LogFormat format) { line_format = format; }

LogFormat CurrentLogFormat() { return line_format; }

void LogLine::Add(const Field& field) {
  message_ += ExactText(ValueOf(field));
  fields_.push_back(field);
}

HeldLog::HeldLog() { held = this; }

HeldLog::~HeldLog() {
  held = nullptr;
  for (auto& [severity, line] : lines_) {
    if (!cause_.empty())
      line.message_ = absl::StrCat("failed to store that ", line.message_, ": ", cause_);
    line.Write(cause_.empty() ? severity : std::max(severity, Severity::kWarning));
  }
}

void LogLine::Write(Severity severity) const {
  if (severity < threshold) return;
  if (held != nullptr) return held->lines_.push_back({severity, *this});
  const std::string time = FormatUtc(SystemClock().Now());
  const std::string level =
      std::array{"info", "warning", "error"}.at(static_cast<size_t>(severity));
  if (line_format == LogFormat::kText) {
    const std::string label = severity == Severity::kInfo ? "" : level + ": ";
    std::fprintf(stderr, "%s %s%s\n", time.c_str(), label.c_str(), Printable(message_).c_str());
    return;
  }
  std::string line = absl::StrCat(R"({"time": ")", time, R"(", "level": ")", level,
                                  R"(", "message": )", JsonText(message_));
  for (const Field& field : fields_)
    absl::StrAppend(&line, ", \"", field.key, "\": ", JsonText(ValueOf(field)));
  std::fprintf(stderr, "%s}\n", line.c_str());
}

}  // namespace ridgeline
