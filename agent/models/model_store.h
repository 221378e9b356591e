#pragma once

#include <absl/status/statusor.h>

#include <filesystem>
#include <string>
#include <vector>

#include "common/hub/hub.h"
#include "common/rpc/model_names.h"
#include "measure/protocol.h"
#include "model/ledger.h"
#include "model/model_label.h"
#include "ridgeline/v1/types.pb.h"

namespace ridgeline {

struct ModelStoreOptions {
  HubSettings hub;
  // Relative folders are looked for in these, and any folder must lie under one of them…
  std::vector<std::filesystem::path> model_dirs;
  // …unless the model was named by the same user who runs the agent.
  bool allow_any_folder = false;
};

// For a model that is named on the agent's own command line.
inline ModelStoreOptions OptionsForOwnModels() {
  return {.hub = HubSettingsFromEnvironment(), .model_dirs = {"."}, .allow_any_folder = true};
}

struct ObtainedModel {
  protocol::ModelSource source;
  std::vector<std::string> flags;  // For each of its results.
  std::string precision;           // That which its GGUF file holds, if Ridgeline has it.
  ModelLabel label;                // Only where Ridgeline cannot tell its shape or its precision.
  // From the header of a checkpoint for another engine, or why it has none.
  absl::StatusOr<Ledger> ledger = absl::UnknownError("Ridgeline does not have the model's file");
};

// Turns a sweep's model into something that a runner can load. Not thread-safe.
class ModelStore {
 public:
  // `clock` must outlive the store.
  ModelStore(ModelStoreOptions options, Clock& clock)
      : options_(std::move(options)), clock_(clock) {}

  // With kAny, a checkpoint that Ridgeline could not run itself is given with an empty shape.
  enum class Families { kKnown, kAny };

  // Downloads what is missing and checks the checkpoint. An error gives the cause and the remedy;
  // no other model is ever put in this one's place.
  absl::StatusOr<ObtainedModel> Obtain(const v1::Model& model, const Task& task,
                                       Families families = Families::kKnown);

 private:
  absl::StatusOr<ObtainedModel> Resolve(const v1::Model& model, const Task& task,
                                        Families families);
  std::string RemedyFor(const v1::Model& model, const Task& task);
  absl::StatusOr<std::filesystem::path> Locate(const v1::Model& model, const Task& task,
                                               Families families);
  absl::StatusOr<std::filesystem::path> FetchGguf(const HubFile& file, const Task& task);
  absl::StatusOr<std::filesystem::path> FindOnDisk(const std::string& location) const;
  bool MayRead(const std::filesystem::path& path) const;
  absl::Status CheckLinksIn(const std::filesystem::path& folder) const;

  ModelStoreOptions options_;
  Clock& clock_;
};

}  // namespace ridgeline
