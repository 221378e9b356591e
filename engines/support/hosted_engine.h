#pragma once

#include <filesystem>
#include <functional>
#include <optional>
#include <vector>

#include "engines/support/declaration.h"
#include "engines/support/prompt_writer.h"
#include "engines/support/server_api.h"
#include "engines/support/server_facts.h"
#include "engines/support/server_process.h"
#include "measure/protocol.h"
#include "runner/sdk/right_logits.h"

namespace ridgeline {

// Another program that runs a model. Every call may throw Error.
class HostedEngine {
 public:
  virtual ~HostedEngine() = default;

  virtual std::vector<Backend> Describe() = 0;

  // The request's `model.folder` is the file or folder to open.
  virtual void Load(const protocol::Load& request) = 0;

  // Once it is loaded: whether it launches passes as recorded graphs, if it tells.
  virtual std::optional<bool> replays() const { return std::nullopt; }

  // Throws Fault::kUnsupported for work that it cannot do or time.
  virtual void Admit(const Work&) const {}

  // Before it is prepared: the user's prompts are messages, and so need an API for chats.
  virtual void ExpectChats() {}

  // Makes room for that many sequences of that many positions.
  virtual protocol::Prepared Prepare(int64_t /*sequences*/, int64_t /*positions*/) { return {}; }

  // Once it is prepared. Null unless it is a server.
  virtual const ServerFacts* facts() const { return nullptr; }

  // On the gate's scale. Nothing if it gives no logits.
  virtual std::optional<double> LogitError(const Work& work, const RightLogits& reference) = 0;

  // For a model with no reference pass: how far it is from the same engine on the CPU, on about the
  // gate's scale. Nothing if that cannot be had.
  virtual std::optional<double> ErrorBesideCpu() { return std::nullopt; }

  // Does the untimed part. Each call of the result is one run, whose tokens it has confirmed.
  // `prompts` must outlive it.
  using Run = std::function<protocol::Ran()>;
  virtual Run Start(const Work& work, const PromptWriter& prompts) = 0;

  // For the serve phase, with the work's slots.
  virtual ServingTarget Serve(const Work&) {
    throw Error(Fault::kUnsupported, "this engine is no server");
  }
};

// What an engine is given by its host.
struct Hosting {
  const EngineDeclaration& engine;  // It must outlive the engine.
  std::filesystem::path scratch;    // A folder that goes with this process.
  LoggedProcess::Listener hear_server;
};

// Throws unless the engine did as many of `what` as it was asked for.
inline void ConfirmCount(const char* what, int64_t done, int64_t asked) {
  if (done == asked) return;
  throw Error(
      Fault::kInternal, "the engine reports ", done, " ", what, " where the case has ", asked,
      ", so its time is of other work; check its settings for a cache or a limit on tokens");
}

inline void RequireServersPhase(const Work& work) {
  if (TraitsOf(work.phase).uses_cache) return;
  throw Error(Fault::kUnsupported, "a server gives only the last position's logits, and so has no ",
              Name(work.phase), " phase; use prefill");
}

}  // namespace ridgeline
