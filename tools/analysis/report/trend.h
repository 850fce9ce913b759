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
};

// Empty unless the values end at their highest, have risen again and again, and have not stopped.
std::optional<Trend> FindTrend(std::span<const uint64_t> values);

}  // namespace forebay::report
