#pragma once

#include <memory>
#include <stop_token>

#include "common/yaml/values.h"
#include "engines/support/declaration.h"
#include "engines/support/engines_own_model.h"

// The table of kinds. Each is one file of this folder.
namespace ridgeline {

class HostedEngine;
struct Hosting;

struct EngineKind {
  std::string_view name;
  // Reads its entry of an engines file, and sets its traits. Throws LineError.
  void (*read)(const Value& entry, EngineDeclaration& engine);
  // In engine-host, for discovery, loading and runs. Null unless it is hosted.
  std::unique_ptr<HostedEngine> (*host)(const Hosting& hosting) = nullptr;
  // In the agent, if it has models of its own. Throws Error.
  EnginesOwnModel (*look_up)(const EngineDeclaration& engine, const std::string& name,
                             const std::stop_token& stop) = nullptr;
};

extern const EngineKind kLlamaKind, kTransformersKind, kOpenAiKind, kOllamaKind, kRunnerKind,
    kRidgelineKind;
inline constexpr std::array kEngineKinds = {&kLlamaKind,  &kTransformersKind, &kOpenAiKind,
                                            &kOllamaKind, &kRunnerKind,       &kRidgelineKind};

// It must be one of those.
inline const EngineKind& KindOf(const EngineDeclaration& engine) {
  return **std::ranges::find(kEngineKinds, engine.kind, &EngineKind::name);
}

// Refuses any key but `keys`, `kind`, `env` and `record`. Reads those of them that mean the same in
// every kind: these three, `path`, `url`, `api`, `max_requests`, `devices`, `gpus`, `precision`,
// `start_seconds` and `settings`.
Section ReadSharedKeys(const Value& entry, std::vector<std::string_view> keys,
                       EngineDeclaration& engine);

// Throws Fault::kUnsupported if a running server would get more requests at once than its owner
// allows.
void AdmitBatch(const EngineDeclaration& engine, int64_t batch_size, int64_t usual_most);

// Whether requests go to the API for chats, if that is settled. Throws Fault::kUnsupported if the
// user's prompts need it and the declaration forbids it.
std::optional<bool> UsesChat(const EngineDeclaration& engine, bool prompts_are_messages);

// What Ridgeline fills in, in a server's command.
inline constexpr std::array<std::string_view, 7> kServerPlaceholders = {
    "model", "port", "api_key", "threads", "context", "total_context", "slots"};

// A command's, or its arguments, exactly as they are written.
std::vector<std::string> ReadWords(const Value& list);

template <typename Hosted>
std::unique_ptr<HostedEngine> NewHosted(const Hosting& hosting) {
  return std::make_unique<Hosted>(hosting);
}

}  // namespace ridgeline
