#pragma once

#include <string>
#include <string_view>

namespace ridgeline {

// Keeps the end of what a program prints, however much that is.
class LastWords {
 public:
  void Add(std::string_view text);

  // On one line: the first of the last lines that names an error, and then the very last ones.
  std::string Text() const;

 private:
  std::string tail_;
};

// For the end of a sentence that says how a program failed. Empty if it has said nothing.
inline std::string AfterPrinting(const std::string& words) {
  return words.empty() ? "" : ", after printing: " + words;
}

}  // namespace ridgeline
