#include "policies/view_policy.h"

#include <algorithm>

namespace forebay {
namespace {

// A block spends two edges at most, so thrift must begin many blocks before the pool is full: and
// before the few largest, with which a peak usually ends.
size_t RunUp(const Pressure& pressure, size_t stranded) {
  const size_t last_blocks =
      std::clamp(3 * pressure.largest_request, pressure.capacity / 32, pressure.capacity / 4);
  return (3 * stranded) + last_blocks;
}

}  // namespace

bool IsViewWorthMaking(size_t size, size_t saved) { return size >= 8 * kMiB && saved >= size / 4; }

bool ViewRation::Take(size_t cost, uint64_t allocations, size_t handles_held) {
  const uint64_t clock = allocations / kAllocationsPerMapping;
  spent_ = SaturatingSub(spent_, clock - clock_);
  clock_ = clock;
  if (spent_ + cost > handles_held) return false;
  spent_ += cost;
  return true;
}

size_t BytesUntilStrandedMatters(const Pressure& pressure) {
  const size_t most_stranded = pressure.capacity / 32;
  return SaturatingSub(pressure.capacity, pressure.live + RunUp(pressure, most_stranded));
}

size_t BytesUntilThrift(const Pressure& pressure) {
  // While the highest peak so far would fit several times the stranded bytes, they do no harm.
  const size_t spare = SaturatingSub(pressure.capacity, pressure.highest_live);
  const size_t harmless = SaturatingSub(spare, 6 * pressure.stranded);
  const size_t early =
      SaturatingSub(pressure.capacity, pressure.live + RunUp(pressure, pressure.stranded));
  return std::max(harmless, early) / 2;
}

}  // namespace forebay
