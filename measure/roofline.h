#pragma once

#include <string_view>

#include "measure/ceilings.h"
#include "measure/work_cost.h"

namespace ridgeline {

// Past this share of the roof, a ceiling must be wrong.
inline constexpr double kImpossibleRoofFraction = 1.05;

// A case that the probes took fewer turns with is judged by their best samples.
inline constexpr int kFewestMoments = 3;

// The smallest level that holds the working set.
const MemoryLevel& LevelFor(const Ceilings& ceilings, const Cost& cost);
// The bandwidth for the working set, if that level gives `level_rate`. The last cache keeps a part
// of one that is too large for it.
double BandwidthFor(const Ceilings& ceilings, const Cost& cost, double level_rate);
Roofs RoofsFor(const Ceilings& ceilings, const Cost& cost);

// With one ceiling of each of its devices times the factor.
Roofs Scaled(Roofs roofs, double Roofs::* ceiling, double factor);

// The least time that operators can take, in seconds, by the ceiling that sets each one's floor.
struct Floors {
  double compute = 0;
  double memory = 0;
  double overhead = 0;

  double sum() const { return compute + memory + overhead; }
};

Floors FloorsOf(const Cost& cost, const Roofs& all);

struct Verdict {
  // "compute", "memory" or "overhead" if that ceiling sets two thirds of the floors' sum, and still
  // does when any one ceiling moves by 25%. Otherwise "mixed".
  std::string_view roof;
  // The floors' sum over the measured time. Never clamped.
  double roof_fraction = 0;
  // "software" under half of the roof, and otherwise `roof`.
  std::string_view bound;
};

Verdict Judge(const Cost& cost, const Roofs& roofs, double seconds);
// For a share that was found otherwise. `roofs` still say which ceiling it is a share of.
Verdict JudgeShare(const Cost& cost, const Roofs& roofs, double roof_fraction);

// The usual one, with "mixed" wherever the other says otherwise.
Verdict Agreed(Verdict usual, const Verdict& other);

}  // namespace ridgeline
