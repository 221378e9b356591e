#pragma once

#include "ridgeline/v1/types.pb.h"
#include "runner/gpt2/case.h"
#include "runner/measure/ceilings.h"
#include "runner/measure/profile.h"
#include "runner/measure/sampling.h"
#include "runner/measure/workload.h"

// Between wire messages and the types of the libraries under runner/, which know no Protobuf.
namespace ridgeline {

v1::Shape ToProto(const Shape& shape);
Shape FromProto(const v1::Shape& shape);

v1::Work ToProto(const Case& c);
// Throws Error for a phase that this release does not know.
Case FromProto(const v1::Work& work);

inline bool IsMatmul(const v1::Setup& setup) { return setup.workload() == kMatmulWorkload; }

v1::Sample ToProto(const Sample& sample);
std::vector<Sample> SamplesOf(const v1::Result& result);

v1::Ceilings ToProto(const Ceilings& ceilings);
Ceilings FromProto(const v1::Ceilings& ceilings);

void AddProfile(const Profile& profile, v1::Result& result);

Sampling SamplingOf(const v1::Method& method);

}  // namespace ridgeline
