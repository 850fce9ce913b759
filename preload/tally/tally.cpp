#include "preload/tally/tally.h"

namespace forebay::preload {

void Tally::Update(forebay_pool* pool) {
  forebay_stats stats;
  if (forebay_get_stats(pool, &stats, sizeof stats) != FOREBAY_OK) return;
  memory_calls = stats.memory_calls;
  peak_live_bytes = stats.peak_live_bytes;
  peak_reserved_bytes = stats.peak_reserved_bytes;
}

Tally* OpenTally(const char* /*memory*/) { return nullptr; }

}  // namespace forebay::preload
