#pragma once

#include <map>

#include "coordinator/analysis/result_row.h"

// `--columns main`: the few columns that a reader wants.
namespace ridgeline {

inline constexpr const char* kMainColumns = "main";
inline constexpr const char* kAllColumns = "all";

// Whether the word is among `asked`, or is the format's default.
bool AsksForMain(const Columns& asked, Format format);

// Of the candidates, keeps those that tell something of the rows that it has seen: not an empty
// one, and not a minor part of the case or the device that all rows share.
class MainColumns {
 public:
  explicit MainColumns(Columns candidates)
      : candidates_(std::move(candidates)), varies_(candidates_.size()) {}

  static MainColumns OfResults();
  // The same with fewer figures, for a terminal.
  static MainColumns OfListing();

  void Add(const ResultRow& row);
  // `asked`, with those columns in place of the word.
  Columns Expand(const Columns& asked) const;

  struct Labels {
    std::vector<std::string> shared;  // What all rows have of their case and device, in words.
    Columns others;                   // The remaining candidates that are not empty.
  };
  Labels SharedAndOthers() const;

 private:
  bool Tells(size_t index) const;

  Columns candidates_;
  std::vector<Cell> first_;
  bool has_doubtful_basis_ = false;
  std::vector<bool> differs_ = std::vector<bool>(candidates_.size());
  std::vector<bool> varies_;  // Beyond what other columns imply.
  // For each key that follows another, its first value beside each value of that one.
  std::map<std::vector<Cell>, Cell> followers_;
};

}  // namespace ridgeline
