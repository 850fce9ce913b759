// Divides a run into the rounds of its main loop, whether or not the file marks them.
#pragma once

#include <cstdint>
#include <vector>

#include "tools/analysis/report/history.h"

namespace forebay::report {

struct Steps {
  enum class Source : uint8_t {
    kMarks,
    kPeriod,     // the same allocations and frees come round again and again
    kStretches,  // nothing repeats exactly, so these are equal shares of the events
  };

  Source source = Source::kMarks;
  // Step i has the moments from bounds[i] to bounds[i + 1].
  std::vector<Moment> bounds;
  // The rest is for steps that are not marked.
  Moment loop_start = 0;
  size_t repeats = 0;  // how often the commonest run of events with a free in it occurs

  size_t count() const { return bounds.empty() ? 0 : bounds.size() - 1; }
};

// The main loop up to `end`, and then any other loop in which the run ended, such as an evaluation.
// One that is not marked may be no more than the layers of one forward pass.
std::vector<Steps> FindSteps(const History& history, Moment end);

}  // namespace forebay::report
