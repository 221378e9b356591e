#pragma once

#include "engines/support/hosted_engine.h"

namespace ridgeline {

// Throws Error if the server did other work than was asked, as far as it can be held to that.
// `opening` is the tokens of a template and a first word, which any prompt may find cached.
void ConfirmAnswer(const Answer& answer, const Prompt& prompt, const Asking& asking,
                   const ServerApi& api, int64_t opening);

// Throws Fault::kUnsupported for work that requests from outside cannot time.
void AdmitRequested(const Work& work);

// Times prefill, decode or generate by requests. All but `work` must outlive the result.
HostedEngine::Run StartRequestedRuns(const ServingTarget& target, const ServerFacts& facts,
                                     const Work& work, const PromptWriter& writer);

}  // namespace ridgeline
