#include "stats/totals.h"

#include <algorithm>
#include <array>

namespace forebay {
namespace {

using Stats = forebay_stats;

constexpr std::array kLevels = {
    &Stats::requested_bytes, &Stats::live_bytes, &Stats::reserved_bytes, &Stats::live_blocks,
    &Stats::handles,         &Stats::views,      &Stats::view_handles,   &Stats::sleeping_bytes,
    &Stats::overflow_bytes,  &Stats::host_bytes};
constexpr std::array kCounts = {
    &Stats::allocations,   &Stats::failed_allocations, &Stats::memory_calls,
    &Stats::event_records, &Stats::event_queries,      &Stats::stream_waits,
    &Stats::host_waits,    &Stats::views_made,         &Stats::overflowed_allocations};
static_assert(sizeof(Stats) == sizeof(uint64_t) * (kLevels.size() + kCounts.size() + kPeaks.size()),
              "each field belongs in one of these lists");

}  // namespace

void AddHistory(forebay_stats& sum, const forebay_stats& pool) {
  for (const auto count : kCounts) sum.*count += pool.*count;
  for (const auto peak : kPeaks) sum.*peak += pool.*peak;
}

void ForgetPeaks(forebay_stats& history) {
  for (const auto peak : kPeaks) history.*peak = 0;
}

forebay_stats SumOverPools(std::span<const forebay_stats> pools, const forebay_stats& history,
                           uint64_t peak_reserved_bytes) {
  Stats sum = history;
  for (const Stats& pool : pools) {
    AddHistory(sum, pool);
    for (const auto level : kLevels) sum.*level += pool.*level;
  }
  sum.peak_reserved_bytes = std::max(peak_reserved_bytes, sum.reserved_bytes);
  // Blocks that are asleep or on the host are live without being reserved.
  const uint64_t memory =
      sum.peak_reserved_bytes + sum.peak_overflow_bytes + sum.sleeping_bytes + sum.host_bytes;
  const uint64_t most_live = std::max(memory, pools.empty() ? 0 : pools.front().peak_live_bytes);
  sum.peak_live_bytes = std::min(sum.peak_live_bytes, most_live);
  sum.peak_requested_bytes = std::min(sum.peak_requested_bytes, most_live);
  return sum;
}

}  // namespace forebay
