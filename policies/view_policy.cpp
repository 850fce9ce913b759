#include "policies/view_policy.h"

#include <algorithm>

namespace forebay {

bool IsViewWorthMaking(size_t size, size_t saved) { return size >= 8 * kMiB && saved >= size / 4; }

bool ViewRation::Take(size_t cost, uint64_t allocations, size_t handles_held) {
  const uint64_t clock = allocations / kAllocationsPerMapping;
  spent_ = SaturatingSub(spent_, clock - clock_);
  clock_ = clock;
  if (spent_ + cost > handles_held) return false;
  spent_ += cost;
  return true;
}

size_t BytesUntilThrift(const Pressure& pressure) {
  const auto [capacity, live, highest_live, largest_request, stranded] = pressure;
  // Stranded bytes beyond 2.2% of the capacity are more than a short run-up can spend.
  const size_t severity = 80 * SaturatingSub(stranded, capacity / 1000 * 22);

  // While the highest peak so far leaves room for them several times over, they do no harm.
  const size_t harmless = SaturatingSub(capacity, highest_live + (6 * stranded) + severity);

  // A block spends two edges at most, so thrift must begin many blocks before the pool is full, and
  // before the few largest, with which a peak usually ends.
  const size_t last_blocks = std::clamp(3 * largest_request, capacity / 32, capacity / 4);
  const size_t early = SaturatingSub(capacity, live + (3 * stranded) + last_blocks + severity);
  return std::max(harmless, early) / 2;
}

}  // namespace forebay
