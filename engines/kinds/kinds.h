#pragma once

#include <memory>

#include "common/yaml/values.h"
#include "engines/support/declaration.h"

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
};

extern const EngineKind kLlamaKind, kTransformersKind, kOpenAiKind, kRunnerKind, kRidgelineKind;
inline constexpr std::array kEngineKinds = {&kLlamaKind, &kTransformersKind, &kOpenAiKind,
                                            &kRunnerKind, &kRidgelineKind};

// It must be one of those.
inline const EngineKind& KindOf(const EngineDeclaration& engine) {
  return **std::ranges::find(kEngineKinds, engine.kind, &EngineKind::name);
}

// Refuses any key but `keys`, `kind`, `env` and `record`. Reads those of them that mean the same in
// every kind: these three, `path`, `devices`, `gpus`, `precision` and `start_seconds`.
Section ReadSharedKeys(const Value& entry, std::vector<std::string_view> keys,
                       EngineDeclaration& engine);

// A command's, or its arguments, exactly as they are written.
std::vector<std::string> ReadWords(const Value& list);

template <typename Hosted>
std::unique_ptr<HostedEngine> NewHosted(const Hosting& hosting) {
  return std::make_unique<Hosted>(hosting);
}

}  // namespace ridgeline
