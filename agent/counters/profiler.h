#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include "model/costs.h"

namespace ridgeline {

// Sums over the kernels of one operator.
struct OperatorCounts {
  struct Share {
    double part = 0;
    double whole = 0;
  };

  double dram_bytes = 0;
  Share l2_hits;
  Share occupancy;
  std::map<std::string, double> stalls;  // By the reason, in any one unit.
};

// A vendor's program that runs a command, and writes its kernels' counters to CSV files.
struct Profiler {
  const char* program;
  const char* usual_folder;  // If PATH lacks it.
  const char* package;
  // Each is one run: the arguments before the command, for files in `folder`.
  std::vector<std::vector<std::string>> (*runs)(const std::filesystem::path& folder);
  size_t runs_for_bytes;  // That many of the first.
  // Adds a row, by its headings, `weight` times.
  using Row = std::map<std::string, std::string>;
  void (*add)(const Row& row, double weight, std::map<Operator, OperatorCounts>& counts);
  // For a run that gave no counts, from all that it printed.
  std::string (*remedy)(const std::string& output);
};

// Null if the back end has none.
const Profiler* ProfilerFor(const std::string& backend);

}  // namespace ridgeline
