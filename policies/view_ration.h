// Bounds on views. Mapping is slow, and its price on a busy GPU is uncertain, so a pool that could
// grow instead makes views only within a ration.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include "policies/knob.h"

namespace forebay {

// Handles that may be mapped for views, for each handle held.
inline constexpr size_t kViewHandlesWhileGrowing = 2;  // strictly fewer than this
inline constexpr size_t kViewHandlesAtLimit = 8;       // idle views are unmapped beyond this
inline constexpr size_t kMaxIdleViews = 1024;

// A token bucket of handle mappings. Its clock is the count of allocations, so that the same program
// gets the same placement on every run.
class ViewRation {
 public:
  // Whether `cost` more mappings are allowed now; if so, they are spent.
  bool Take(size_t cost, uint64_t allocations, size_t handles_held) {
    const uint64_t clock = allocations / kAllocationsPerMapping;
    spent_ -= std::min<uint64_t>(spent_, clock - clock_);
    clock_ = clock;
    if (spent_ + cost > handles_held) return false;
    spent_ += cost;
    return true;
  }

 private:
  const uint64_t kAllocationsPerMapping = KNOB(RATE, 16);

  uint64_t spent_ = 0;
  uint64_t clock_ = 0;
};

}  // namespace forebay
