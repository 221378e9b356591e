#pragma once

#include "common/text/key_values.h"
#include "coordinator/tasks/tune_job.h"
#include "coordinator/tuning/posterior.h"

namespace ridgeline {

// One thing that the search may vary.
struct Knob {
  // Each sets some of the engine's settings, `threads` or `kv_type`. The first is the default.
  struct Value {
    KeyValues settings;
    int64_t threads = 0;
    std::string kv_type;
  };

  std::string name;
  std::vector<Value> values;
};

// What can be set on one device, and fits there.
class Knobs {
 public:
  // FailedPrecondition if the model does not fit in any way.
  static absl::StatusOr<Knobs> For(TuneJob& job);

  // The splits that fit, of which the first that runs is to be the default. One that sets nothing
  // if the model needs none.
  std::vector<Knob::Value>& splits() { return knobs_.front().values; }

  // Whose contexts fit beside the first of those.
  int64_t most_users() const { return most_users_; }

  // Takes the defaults that the engine has chosen for itself, and the KV types to try beside its
  // own.
  void TakeDefaultsFrom(const ResultRow& row, const std::vector<std::string>& kv_types);

  // The default is first. InvalidArgument if there are too many.
  absl::StatusOr<std::vector<Choice>> Choices() const;

  Knob::Value ValueOf(const Choice& choice) const;
  const std::string& NameOf(size_t knob) const { return knobs_[knob].name; }
  // What it changes of the default, for people.
  std::string ChangesText(const Choice& choice) const;

 private:
  std::vector<Knob> knobs_ = {{"the split", {{}}}};
  int64_t most_users_ = kMostTunedUsers;
};

// A sweep's part, in braces.
std::string PartOf(const Knob::Value& value);

}  // namespace ridgeline
