#pragma once

#include <filesystem>
#include <memory>
#include <optional>

#include "engines/support/declaration.h"
#include "model/text/prompts.h"
#include "runner/sdk/narrated_tensors.h"
#include "runner/sdk/right_logits.h"

namespace ridgeline {

// A model as an engine is to open it, and as Ridgeline knows it. Every call may throw Error.
class HostedWeights {
 public:
  // Of the request's `model`. If the engine needs it in another form, that will lie in the folder
  // `place`, which is within the process's scratch folder. `engine` must outlive it.
  HostedWeights(const EngineDeclaration& engine, protocol::Load request,
                const std::filesystem::path& place, NarratedTensors::Listener listener);

  // Writes that form, or finds it in the cache. The first call may take long.
  void ProvideFile();

  const protocol::ModelSource& source() const { return load_.model; }
  const Tokenizer* tokenizer() const { return tokenizer_.usable.get(); }
  protocol::Loaded Findings() const;
  // Null for a model that Ridgeline does not know. The first call may take long.
  const RightLogits* Reference();
  double Tolerance() const;

 private:
  void Open(NarratedTensors::Listener listener);
  void ChooseFile(const std::filesystem::path& place);
  bool HasOurBlocks() const;

  const EngineDeclaration& engine_;
  protocol::Load load_;
  std::unique_ptr<NarratedTensors> weights_;  // Null for a model that Ridgeline does not know.
  bool file_fits_ = false;                    // It is a GGUF file in the set-up's precision.
  bool has_our_weights_ = false;              // The engine's are exactly `weights_`.
  bool awaits_file_ = false;
  FoundTokenizer tokenizer_;
  std::optional<RightLogits> reference_;
};

}  // namespace ridgeline
