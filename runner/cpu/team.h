#pragma once

#include <functional>

#include "runner/cpu/kernels.h"

// How the kernels start OpenMP's threads.
namespace ridgeline::cpu {

struct Job {
  void (*call)(const void* closure) = nullptr;
  const void* closure = nullptr;
};

void RunJob(Job job, bool is_shared);

// A parallel region, so `body` may hold OpenMP's loops. Unless `is_shared`, it has one thread.
template <typename Body>
void OnEachThread(const Body& body, bool is_shared = true) {
  RunJob({[](const void* closure) { (*static_cast<const Body*>(closure))(); }, &body}, is_shared);
}

// Runs a pass of many short jobs within one region. A thread that waits there fetches its share of
// the weights that came next in the last such pass, so memory works on between products. Any other
// region within `pass` gets one thread.
void WithStandingTeam(const std::function<void()>& pass);

// A product says this before its job.
void NoteWeights(const Panels& weights);

}  // namespace ridgeline::cpu
