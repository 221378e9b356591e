#pragma once

#include <absl/time/time.h>

#include <optional>
#include <string>

namespace ridgeline {

// Progress on stderr. On a terminal it is one line that is redrawn, and wiped at the end. Elsewhere
// it is a plain line every few seconds.
class ProgressLine {
 public:
  ProgressLine();
  ProgressLine(const ProgressLine&) = delete;
  ~ProgressLine() { Clear(); }

  // Makes way for other output.
  void Clear();

  // With a `fraction`, from 0 to 1, the line starts with a bar.
  void Show(std::optional<double> fraction, const std::string& text);

 private:
  bool on_terminal_;
  bool drawn_ = false;
  std::string printed_;
  absl::Duration next_print_ = -absl::InfiniteDuration();
};

}  // namespace ridgeline
