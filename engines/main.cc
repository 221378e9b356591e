#include <csignal>
#include <cstdlib>
#include <iostream>

#include "engines/host.h"

int main(int argc, char** argv) {
  if (argc != 3) {
    std::cerr
        << "Agents start this program for a declared engine. Try `agent devices --engines FILE`.\n";
    return EXIT_FAILURE;
  }
  std::signal(SIGPIPE, SIG_IGN);
  try {
    ridgeline::EngineDeclaration engine = ridgeline::DeclarationOfText(argv[1]);
    engine.folder = argv[2];
    ridgeline::HostEngine(engine);
  } catch (const std::exception& error) {
    std::cerr << error.what() << "\n";
    return EXIT_FAILURE;
  }
}
