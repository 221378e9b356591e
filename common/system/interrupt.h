#pragma once

#include <stop_token>

namespace ridgeline {

// Turns SIGINT, SIGTERM and SIGHUP into a stop request, so that the program can wind down. A second
// SIGINT exits at once. Call it before any thread starts; later calls give the same token.
std::stop_token CatchInterrupts();

}  // namespace ridgeline
