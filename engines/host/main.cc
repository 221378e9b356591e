#include <iostream>

#include "common/system/paths.h"
#include "engines/host/host.h"
#include "platform/process/signals.h"

int main() {
  const std::optional<std::string> declaration = ridgeline::Env(ridgeline::kDeclarationVariable);
  if (!declaration) {
    std::cerr
        << "Agents start this program for a declared engine. Try `agent devices --engines FILE`.\n";
    return EXIT_FAILURE;
  }
  ridgeline::IgnoreBrokenPipes();
  try {
    ridgeline::HostEngine(ridgeline::DecodeInHost(*declaration));
  } catch (const std::exception& error) {
    std::cerr << error.what() << "\n";
    return EXIT_FAILURE;
  }
}
