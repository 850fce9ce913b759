#include "allocator/pool/statistics.h"

namespace forebay {

Statistics::Statistics(const Settings& settings, const DriverCounters& counters, const Lanes& lanes,
                       const Budget& budget, const MemoryDriver& driver, Backing& backing,
                       const Accounts& accounts, FreeSpace& free_space,
                       const DeferredFrees& deferred, const Inventory& inventory)
    : settings_(settings),
      counters_(counters),
      lanes_(lanes),
      budget_(budget),
      driver_(driver),
      backing_(backing),
      views_(backing.views()),
      accounts_(accounts),
      free_space_(free_space),
      deferred_(deferred),
      inventory_(inventory) {}

forebay_stats Statistics::Stats() const {
  forebay_stats stats{};
  const Lane::Calls calls = accounts_.CountCalls();
  stats.live_blocks = calls.live();
  stats.allocations = calls.allocations;
  const Usage current = accounts_.Current();
  stats.requested_bytes = current.requested;
  stats.peak_requested_bytes = accounts_.peak().requested;
  stats.live_bytes = current.live;
  stats.peak_live_bytes = accounts_.peak().live;
  stats.reserved_bytes = budget_.resident();
  stats.peak_reserved_bytes = std::max(budget_.peak(), stats.reserved_bytes);
  stats.sleeping_bytes = driver_.sleeping_bytes();
  stats.overflow_bytes = budget_.overflow();
  stats.peak_overflow_bytes = std::max(budget_.peak_overflow(), stats.overflow_bytes);
  stats.host_bytes = driver_.host_bytes();
  stats.memory_calls = driver_.calls();
  stats.event_records = counters_.event_records;
  stats.event_queries = counters_.event_queries;
  stats.stream_waits = counters_.stream_waits;
  stats.host_waits = counters_.host_waits + driver_.plain_frees();
  stats.handles = backing_.page_count();
  if (views_ != nullptr) {
    stats.views = views_->count();
    stats.view_handles = views_->handles();
    stats.views_made = views_->made();
  }
  return stats;
}

Shortage Statistics::DescribeShortage(const Lane* lane) const {
  const DeviceBudget& shared = budget_.shared();
  Shortage shortage;
  shortage.settings = settings_;
  shortage.settings.headroom = std::max(settings_.headroom, shared.settings().headroom);
  if (shared.settings().reserve_binds && !settings_.reserve_binds) {
    shortage.settings.reserve_binds = true;
    shortage.settings.reserve_fraction = shared.settings().reserve_fraction;
  }
  shortage.device_limit = shared.whole_limit();
  shortage.is_frameworks_limit = shared.whole_limit() < shared.own_limit();
  shortage.charged = shared.charged();
  shortage.other_pools = SaturatingSub(shared.held_on_gpu(), budget_.resident());
  const Usage usage = accounts_.Current();
  shortage.live = usage.live;
  shortage.live_requested = usage.requested;
  shortage.has_graphs = !lanes_.HoldingGraphs().empty();

  // Free memory is cached if this stream could have it now, and pending otherwise.
  for (const auto& [allocation, hazards, lease] : deferred_.all()) {
    shortage.pending += allocation.size();
    if (lease != nullptr && lease->in_use()) shortage.imported += allocation.size();
  }
  inventory_.VisitBlocks([&](const Block& block) {
    if (block.state == Block::State::kHole) shortage.pending += block.size;
  });
  for (const Run& run : free_space_.Find({.user = lane, .with_overflow = true})) {
    shortage.pending -= run.range.size();
    shortage.largest_hole = std::max(shortage.largest_hole, run.range.size());
  }
  shortage.cached =
      SaturatingSub(budget_.held() + budget_.overflow(), shortage.live + shortage.pending);
  shortage.overflow = budget_.overflow();
  shortage.overflow_left = budget_.overflow_left();
  shortage.on_host = driver_.place() == Location::kHost;
  return shortage;
}

}  // namespace forebay
