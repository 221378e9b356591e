#pragma once

#include "coordinator/present/explanation_text.h"

namespace ridgeline {

// All that `explain` finds in some good results.
struct Explained {
  Rows rows;
  std::vector<Explanation> explanations;
  std::vector<Rows> borrowers;
  std::vector<ScalingStudy> studies;
  std::vector<ServingExplanation> servers;
  std::vector<Experiment> experiments;

  bool has_nothing() const {
    return explanations.empty() && borrowers.empty() && studies.empty() && servers.empty() &&
           experiments.empty();
  }
};

// At most five findings under a heading. `warnings` come first.
std::string BriefText(const Explained& explained, const std::vector<std::string>& warnings);

// Every finding, with its tables.
std::string FullText(const Explained& explained, const std::vector<std::string>& warnings);

}  // namespace ridgeline
