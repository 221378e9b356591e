#pragma once

#include <vector>

#include "coordinator/scheduling/options.h"
#include "storage/queue.h"

namespace ridgeline {

// The jobs of the lease that answers an offer: the offered one, more of its set-up and, where the
// device can take turns, those of other set-ups that have the same work.
std::vector<storage::Job> ChooseJobs(storage::Database& db, const storage::Offer& offer,
                                     const SchedulingOptions& options);

}  // namespace ridgeline
