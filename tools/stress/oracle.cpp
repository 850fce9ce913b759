#include "tools/stress/oracle.h"

#include <algorithm>

namespace forebay::stress {
namespace {

// For a list of right answers, to which a refusal belongs only under a condition.
forebay_status OnlyIf(bool condition, forebay_status refusal) {
  return condition ? refusal : FOREBAY_OK;
}

// After so many failures of the calls that undo a move, the allocator leaves the pool asleep.
constexpr uint64_t kMostTriesToUndo = 64;

}  // namespace

void Oracle::CheckRequest(const Operation& request, uint16_t source, forebay_status status) const {
  if (model_.traits.foreign) {
    const uint64_t live = model_.pools.live_bytes();
    const uint64_t wanted = request.amount * std::max<uint64_t>(request.other, 1);
    if (status != FOREBAY_OK && live + wanted < model_.traits.ceiling / 4) {
      findings_.Report("needless failure: %d bytes were refused with %d live, of a capacity of %d",
                       request.amount, live, model_.traits.ceiling);
    }
    return;
  }
  constexpr char kCall[] = "forebay_allocate";
  const Pool& pool = model_.pools[source];
  const std::optional<Capture>& capture = model_.graphs.capture();
  const bool admitted = pool.beside_graphs || (capture && source == capture->pool);
  const forebay_status if_graphs = OnlyIf(pool.had_graphs && !admitted, FOREBAY_GRAPH_POOL);
  if (request.amount == 0) {
    Expect(kCall, status, {FOREBAY_OK, if_graphs, OnlyIf(pool.asleep, FOREBAY_ASLEEP)});
  } else if (pool.asleep) {
    Expect(kCall, status, {FOREBAY_ASLEEP, pool.had_graphs ? FOREBAY_GRAPH_POOL : FOREBAY_ASLEEP});
  } else if (if_graphs != FOREBAY_OK && model_.graphs.HaveBlocksIn(source)) {
    Expect(kCall, status, {FOREBAY_GRAPH_POOL});
  } else {
    Expect(kCall, status, {FOREBAY_OK, FOREBAY_OUT_OF_MEMORY, if_graphs});
  }
}

void Oracle::CheckPointer(const Operation& request, forebay_status status, void* pointer) const {
  const bool served = status == FOREBAY_OK && request.amount > 0;
  if (served == (pointer == nullptr) && findings_.count() == 0) {
    findings_.Report("bad pointer: a request for %d bytes gave %s and %p", request.amount,
                     forebay_status_name(status), pointer);
  }
}

// With nothing cached, the room that is left is known exactly, and so is whether the request had to
// fail. Only a view can have pages of both the device and the host.
void Oracle::CheckRefusal(const Operation& request, uint16_t source, const Holdings& held,
                          const std::string& message) const {
  const Pool& pool = model_.pools[source];
  const uint64_t in_place = RoomFor(pool, held);
  const uint64_t to_overflow = RoomToOverflow(pool, held);
  const uint64_t room = pool.has_views ? in_place + to_overflow : std::max(in_place, to_overflow);
  const bool rounds_up = !pool.has_pages;
  const uint64_t need =
      (request.amount * (rounds_up ? 2 : 1)) + Margin() + (uint64_t{2} << request.mode);
  if (need <= room && IsRoomKnown(pool)) {
    findings_.Report("needless failure: %d bytes were refused, but a trim leaves room for %d: %s",
                     request.amount, room, message);
  }
}

// A view takes from the host only what the device lacks, so it leaves the device full.
void Oracle::CheckOverflowed(const Operation& request, uint16_t source,
                             const Holdings& held) const {
  const Pool& pool = model_.pools[source];
  const uint64_t room = RoomFor(pool, held);
  const uint64_t unused = (pool.has_views ? 0 : request.amount) + (uint64_t{2} << request.mode);
  if (unused + Margin() <= room && IsRoomKnown(pool)) {
    findings_.Report("needless overflow: %d bytes overflowed, but a trim leaves room for %d",
                     request.amount, room);
  }
}

void Oracle::CheckNewBlock(const Block& block, size_t alignment,
                           std::optional<Range> overlapped) const {
  const Pool& pool = model_.pools[block.pool];
  const Range range = block.range;
  if (block.pool == kDefaultPool) alignment = std::max(alignment, model_.traits.least_alignment);
  if (range.begin % alignment != 0) {
    findings_.Report("misaligned: the block at %p is not aligned to %d", block.pointer(),
                     alignment);
  }
  if (pool.has_segments() && !pool.segments.Cover(range)) {
    findings_.Report("unknown segment: the block at %p lies in none of its pool's",
                     block.pointer());
  }
  if (overlapped) {
    findings_.Report("overlap: the new block of %d bytes at %#x lies on the live one of %d at %#x",
                     range.size(), range.begin, overlapped->size(), overlapped->begin);
  } else if (const std::optional<uint16_t> graph = model_.graphs.OwnerOf(range, pool)) {
    findings_.Report("graph's memory: the new block of %d bytes at %#x lies where graph %d works",
                     range.size(), range.begin, *graph);
  }
}

void Oracle::CheckWaitInFree(const Block& block) const {
  if (model_.traits.debugs || !model_.pools[block.pool].plain) return;
  findings_.Report("needless wait: the host waited in the free of %p", block.pointer());
}

void Oracle::CheckTrim(forebay_status status) const {
  Expect("forebay_trim", status,
         {FOREBAY_OK, OnlyIf(model_.graphs.capture().has_value(), FOREBAY_STREAM_CAPTURING)});
}

bool Oracle::CheckSetLimit(uint64_t bytes, uint64_t held_before, forebay_status status) const {
  return Expect("forebay_set_limit", status,
                {FOREBAY_OK, OnlyIf(bytes < held_before, FOREBAY_IN_USE)});
}

void Oracle::CheckHeld(uint64_t bytes) const {
  const uint64_t limit = model_.pools.limit();
  if (bytes > limit) findings_.Report("over the limit: %d bytes are held, of %d", bytes, limit);
}

bool Oracle::CheckDestroy(uint16_t number, forebay_status status) const {
  constexpr char kCall[] = "forebay_pool_destroy";
  const Pool& pool = model_.pools[number];
  if (pool.blocks() > 0 || pool.scopes > 0 || pool.checkpoints > 0) {
    Expect(kCall, status, {FOREBAY_IN_USE});
    return false;
  }
  // A graph may hold a block that was freed during its capture, and the hooks cannot wait for it.
  const bool may_refuse = pool.has_segments() && model_.graphs.captures() > 0;
  if (!Expect(kCall, status, {FOREBAY_OK, OnlyIf(may_refuse, FOREBAY_IN_USE)})) return false;
  if (!pool.segments.AllRemoved()) {
    findings_.Report("leak: pool %d did not give back each segment once", number);
  }
  return true;
}

// A block above `max_chunk_size` is no part of the pages, and keeps the pool awake.
bool Oracle::CheckSleep(uint16_t pool, forebay_status status) const {
  return Expect("forebay_pool_sleep", status,
                {FOREBAY_OK, OnlyIf(!model_.pools[pool].plain, FOREBAY_IN_USE)});
}

void Oracle::CheckHeldAsleep(uint16_t pool, uint64_t bytes) const {
  if (bytes > 0) findings_.Report("leak: pool %d sleeps, but holds %d bytes", pool, bytes);
}

bool Oracle::CheckRestore(forebay_status status, const Layout& visited, const Layout& saved) const {
  // Another pool's graph may hold a block that was freed during its capture.
  const forebay_status refusal = OnlyIf(model_.graphs.captures() > 0, FOREBAY_IN_USE);
  if (!Expect("forebay_checkpoint_restore", status, {FOREBAY_OK, refusal})) return false;
  if (visited != saved) {
    findings_.Report("wrong restore: its visits leave %d blocks, which are not the checkpoint's %d",
                     visited.size(), saved.size());
  }
  return true;
}

void Oracle::CheckIntrusions(uint64_t during_capture) const {
  if (during_capture == 0) return;
  findings_.Report("intrusion: %d stream queries, host waits or frees during a capture",
                   during_capture);
}

void Oracle::CheckReport(const std::string& report, bool deserved) const {
  if (!deserved) findings_.Report("false report: %s", report.substr(0, report.find('\n')));
}

// If the driver fails to say whether an unannounced capture has ended, the allocator must take it
// to be going on. So this and a rebalance may be refused, as a trim and a sleep may.
bool Oracle::CheckMove(uint16_t number, forebay_status status, uint64_t failures) const {
  constexpr char kCall[] = "forebay_pool_move";
  const Pool& pool = model_.pools[number];
  if (!pool.has_pages || pool.asleep) {
    Expect(kCall, status, {pool.asleep ? FOREBAY_ASLEEP : FOREBAY_UNIMPLEMENTED});
    return false;
  }
  // The device's options may have `max_chunk_size` or `cache=off`.
  return Expect(kCall, status,
                {FOREBAY_OK, FOREBAY_OUT_OF_MEMORY, OnlyIf(failures > 0, FOREBAY_DEVICE_ERROR),
                 OnlyIf(failures > 0, FOREBAY_STREAM_CAPTURING),
                 OnlyIf(failures >= kMostTriesToUndo, FOREBAY_ASLEEP),
                 OnlyIf(!pool.plain || !model_.traits.caches, FOREBAY_BAD_OPTION)});
}

bool Oracle::CheckRebalance(forebay_status status, uint64_t failures) const {
  return Expect(
      "forebay_rebalance", status,
      {FOREBAY_OK, OnlyIf(failures > 0, FOREBAY_DEVICE_ERROR),
       OnlyIf(failures > 0, FOREBAY_OUT_OF_MEMORY), OnlyIf(failures > 0, FOREBAY_STREAM_CAPTURING),
       OnlyIf(failures >= kMostTriesToUndo, FOREBAY_ASLEEP)});
}

void Oracle::CheckMoved(uint16_t number, const forebay_stats& stats) const {
  const uint64_t left = model_.pools[number].on_host ? stats.reserved_bytes : stats.host_bytes;
  if (left > 0)
    findings_.Report("misplaced: pool %d moved, and left %d bytes behind", number, left);
}

// After a failure, memory that is queued to be released may still count in the other place.
void Oracle::CheckPlace(uint16_t number, const forebay_stats& stats) const {
  const Pool& pool = model_.pools[number];
  if (pool.asleep || pool.half_moved) return;
  const uint64_t there = pool.on_host ? stats.host_bytes : stats.reserved_bytes;
  if (stats.live_bytes <= there + stats.overflow_bytes) return;
  findings_.Report("misplaced: pool %d has %d bytes live, but only %d on the %s and %d overflowed",
                   number, stats.live_bytes, there, pool.on_host ? "host" : "device",
                   stats.overflow_bytes);
}

void Oracle::CheckRemaining(uint64_t before, uint64_t remaining, uint64_t after) const {
  if (after <= remaining && remaining <= before) return;
  findings_.Report("wrong counter: a rebalance took overflow from %d bytes to %d, but gave %d",
                   before, after, remaining);
}

void Oracle::CheckMoveRefusal(uint16_t number, bool to_host, const Holdings& held,
                              const std::string& message) const {
  const uint64_t bytes = to_host ? held.pool.reserved_bytes : held.pool.host_bytes;
  const uint64_t room = to_host ? RoomOnHost(held) : RoomOnDevice(held);
  if (bytes + Margin() <= room && IsRoomKnown(model_.pools[number])) {
    findings_.Report("needless failure: %d bytes could not move, but there is room for %d: %s",
                     bytes, room, message);
  }
}

void Oracle::CheckRebalanced(uint16_t number, const Holdings& held) const {
  const Pool& pool = model_.pools[number];
  if (held.pool.overflow_bytes == 0 || !pool.takes_device_memory()) return;
  const uint64_t room = RoomFor(pool, held);
  if (Margin() <= room && IsRoomKnown(pool)) {
    findings_.Report("needless overflow: a rebalance left pool %d with %d bytes, and room for %d",
                     number, held.pool.overflow_bytes, room);
  }
}

void Oracle::CheckHealed(uint16_t number, uint64_t overflow, uint64_t in_blocks) const {
  const Pool& pool = model_.pools[number];
  // Debug mode's quarantine holds blocks that the program has freed.
  const bool is_empty = pool.blocks() == 0 && !model_.traits.debugs;
  Compare(number, "overflow in blocks", in_blocks, 0, is_empty ? 0 : overflow);
  // Any graph may hold a block that was freed during its capture, and the timer may be at work.
  const auto hides_graph = [](const Pool& each) {
    return each.handle != nullptr && each.had_unseen_graph;
  };
  const bool keeps = pool.checkpoints > 0 || pool.had_graphs || model_.graphs.any() ||
                     std::ranges::any_of(model_.pools.all(), hides_graph);
  if (overflow == 0 || in_blocks > 0 || keeps || model_.traits.has_idle_timer) return;
  findings_.Report("unhealed: pool %d keeps %d bytes of overflow that nothing uses", number,
                   overflow);
}

void Oracle::CheckPinned(uint64_t by_device) const {
  const uint64_t host = model_.traits.host_bytes;
  if (by_device <= host - (host / 10)) return;
  findings_.Report("over the limit: %d bytes are pinned, of a host of %d", by_device, host);
}

void Oracle::CheckHostPages(const forebay_stats& totals, uint64_t by_device) const {
  const Traits& traits = model_.traits;
  if (traits.overflow > 0 && totals.overflow_bytes > traits.overflow) {
    findings_.Report("over the limit: %d bytes have overflowed, of %d", totals.overflow_bytes,
                     traits.overflow);
  }
  if (!traits.simulated) return;
  CheckPinned(by_device);
  const uint64_t by_pools = totals.overflow_bytes + totals.host_bytes;
  if (by_device > by_pools || (by_device < by_pools && !traits.has_idle_timer)) {
    findings_.Report("wrong counter: the pools' host pages come to %d, but the device shows %d",
                     by_pools, by_device);
  }
}

void Oracle::CheckPool(uint16_t number, const forebay_stats& stats, forebay_status validity) const {
  const Pool& pool = model_.pools[number];
  if (validity != FOREBAY_OK) {
    findings_.Report("broken invariant: pool %d: %s", number, forebay_last_error());
  }
  const uint64_t held = stats.reserved_bytes + stats.overflow_bytes + stats.host_bytes;
  Compare(number, "live_bytes", stats.live_bytes, stats.requested_bytes,
          pool.asleep ? UINT64_MAX : held);
  if (stats.live_bytes <= held) CheckPlace(number, stats);
  Compare(number, "peak_overflow_bytes", stats.peak_overflow_bytes, stats.overflow_bytes,
          pool.overflow);
  Compare(number, "overflowed_allocations", stats.overflowed_allocations, 0,
          pool.overflow == 0 ? 0 : UINT64_MAX);
  Compare(number, "peak_reserved_bytes", stats.peak_reserved_bytes, stats.reserved_bytes,
          pool.limit);
  if (model_.traits.debugs) return;
  Compare(number, "requested_bytes", stats.requested_bytes, pool.requested, pool.requested);
  Compare(number, "live_blocks", stats.live_blocks, pool.blocks(), pool.blocks());
  // With threads, a block is live a little longer than the model shows.
  Compare(number, "peak_requested_bytes", stats.peak_requested_bytes, pool.peak_requested,
          model_.traits.threads == 1 ? pool.peak_requested.load() : UINT64_MAX);
}

void Oracle::CheckTags(uint16_t pool, const std::array<uint64_t, kTags>& blocks) const {
  for (size_t tag = 0; tag < kTags; ++tag) {
    const uint64_t believed = model_.pools[pool].blocks_by_tag[tag];
    Compare(pool, "a tag's blocks", blocks[tag], believed, believed);
  }
}

void Oracle::CheckReserved(uint64_t by_pools, uint64_t by_device) const {
  // The device rounds an uncached block up, by an amount that the allocator cannot know.
  if (!model_.traits.simulated || !model_.traits.caches) return;
  // The timer may have given memory back between the two readings.
  const bool exact =
      !model_.traits.has_idle_timer && std::ranges::none_of(model_.pools.all(), &Pool::half_awake);
  if (by_device > by_pools || (by_device < by_pools && exact)) {
    findings_.Report("wrong counter: the pools' reserved_bytes come to %d, but the device shows %d",
                     by_pools, by_device);
  }
}

std::string Oracle::DescribeLeak(const Remains& remains) const {
  for (uint16_t number = kFirstNamedPool; number < kPools; ++number) {
    if (model_.pools[number].handle != nullptr) return absl::StrFormat("pool %d is in use", number);
  }
  const auto& [default_pool_bytes, totals, device] = remains;
  if (default_pool_bytes > 0) {
    return absl::StrFormat("a default pool holds %d bytes", default_pool_bytes);
  }
  const uint64_t held = totals.reserved_bytes + totals.overflow_bytes + totals.host_bytes;
  if (held + totals.handles + totals.views > 0) {
    return absl::StrFormat("the pools hold %d bytes, %d handles and %d views", held, totals.handles,
                           totals.views);
  }
  const uint64_t bytes =
      device.held_bytes + device.pinned_bytes + device.managed_bytes + device.host_page_bytes;
  return bytes == 0 ? "" : absl::StrFormat("the device shows %d bytes", bytes);
}

void Oracle::CheckLeaks(const Remains& remains) const {
  const std::string leak = DescribeLeak(remains);
  if (!leak.empty()) findings_.Report("leak: with all blocks freed and trimmed away, %s", leak);
}

bool Oracle::IsRoomKnown(const Pool& pool) const {
  const Traits& traits = model_.traits;
  return (traits.simulated || traits.on_host) && traits.plain_options && pool.plain &&
         pool.on_device();
}

uint64_t Oracle::RoomOnDevice(const Holdings& held) const {
  return SaturatingSub(model_.pools.limit(), held.all.reserved_bytes);
}

uint64_t Oracle::RoomOnHost(const Holdings& held) const {
  return SaturatingSub(model_.traits.host_bytes / 10 * 9,
                       held.all.overflow_bytes + held.all.host_bytes);
}

uint64_t Oracle::RoomFor(const Pool& pool, const Holdings& held) const {
  return std::min(pool.on_host ? RoomOnHost(held) : RoomOnDevice(held),
                  SaturatingSub(pool.limit, held.pool.reserved_bytes + held.pool.host_bytes));
}

uint64_t Oracle::RoomToOverflow(const Pool& pool, const Holdings& held) const {
  if (pool.on_host) return 0;
  const uint64_t of_device = model_.traits.overflow > 0 ? model_.traits.overflow : UINT64_MAX;
  return std::min({RoomOnHost(held), SaturatingSub(pool.overflow, held.pool.overflow_bytes),
                   SaturatingSub(of_device, held.all.overflow_bytes)});
}

void Oracle::Compare(uint16_t pool, const char* counter, uint64_t shown, uint64_t least,
                     uint64_t most) const {
  if (least <= shown && shown <= most) return;
  findings_.Report("wrong counter: pool %d shows %s of %d, which should be %s %d", pool, counter,
                   shown, shown < least ? "at least" : "at most", shown < least ? least : most);
}

}  // namespace forebay::stress
