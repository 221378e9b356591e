#include "common/cli/progress_line.h"

#include <absl/strings/str_format.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <iostream>
#include <utility>

#include "common/system/clock.h"
#include "common/system/paths.h"
#include "common/text/text.h"

namespace ridgeline {
namespace {

constexpr const char* kWipeLine = "\r\x1b[K";

std::string Bar(double fraction) {
  constexpr int kCells = 20;
  std::string bar;
  for (int cell = 1; cell <= kCells; ++cell) bar += cell <= fraction * kCells ? "█" : "░";
  return bar + " ";
}

size_t TerminalWidth() {
  winsize size{};
  return ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0 ? size.ws_col : 80;
}

}  // namespace

ProgressLine::ProgressLine() : on_terminal_(isatty(STDERR_FILENO) != 0 && Env("TERM") != "dumb") {}

void ProgressLine::Clear() {
  if (std::exchange(drawn_, false)) std::cerr << kWipeLine;
}

void ProgressLine::Show(std::optional<double> fraction, const std::string& text) {
  std::string line = Printable(text);
  if (fraction) line = absl::StrFormat("%3d%%  %s", static_cast<int>(100 * *fraction), line);
  if (on_terminal_) {
    drawn_ = true;
    std::cerr << kWipeLine +
                     Shortened((fraction ? Bar(*fraction) : "") + line, TerminalWidth() - 1);
    return;
  }
  const absl::Duration now = SystemClock().Monotonic();
  if (line == printed_ || now < next_print_) return;
  std::cerr << line + "\n";
  printed_ = line;
  next_print_ = now + absl::Seconds(5);
}

}  // namespace ridgeline
