// Tells a quantity that keeps rising from one that settles, wavers or jumps once.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>

namespace forebay::report {

struct Trend {
  size_t from = 0;     // the index at which the rise begins
  uint64_t bytes = 0;  // how far it has risen since, without jumps that were not repeated
  uint64_t jump = 0;   // how far a value has more than once exceeded all before it, if known
};

// Empty unless the values end at their highest, have risen again and again, and have not stopped.
std::optional<Trend> FindTrend(std::span<const uint64_t> values);

// The same, for a rise that may be smaller than the noise from one value to the next.
std::optional<Trend> TrendThroughNoise(std::span<const uint64_t> values);

// Where values that rose again and again reached the level at which they have stayed, as a bounded
// cache's do.
std::optional<size_t> FindPlateau(std::span<const uint64_t> values);

}  // namespace forebay::report
