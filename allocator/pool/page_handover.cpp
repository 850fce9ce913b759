#include "allocator/pool/page_handover.h"

#include "allocator/reuse/unreachable_frees.h"

namespace forebay {

PageHandover::PageHandover(Fit& fit, Lanes& lanes, const Retention& retention, const Budget& budget,
                           MemoryDriver& driver, PagedBacking& backing, FreeSpace& free_space,
                           Slabs& slabs, Recycler& recycler)
    : fit_(fit),
      lanes_(lanes),
      retention_(retention),
      budget_(budget),
      driver_(driver),
      backing_(backing),
      free_space_(free_space),
      slabs_(slabs),
      recycler_(recycler) {}

std::vector<Physical> PageHandover::Surrender(PoolGuard& guard, size_t wanted, size_t most) {
  if (!MayGiveUpPages()) return {};
  recycler_.Poll(nullptr);
  const LoggingScope logging(lanes_.list());
  UnreachableFrees(lanes_).Await(guard).IgnoreError();  // the rest may do
  guard.LockGrowth();
  if (!MayGiveUpPages()) return {};
  recycler_.RecycleDeferred(nullptr);
  slabs_.Sweep(Slabs::Keep::kNone);
  return backing_.Surrender(guard, free_space_.FindIdle(), wanted, most);
}

absl::Status PageHandover::Adopt(PoolGuard& guard, std::span<const Physical> pages, Heap& heap) {
  const LanePin pin(*heap.lane);
  guard.LockGrowth();
  size_t bytes = 0;
  for (const Physical& page : pages) bytes += page.bytes;
  // Another thread may have made the pool grow since the pages were asked for.
  if (bytes > budget_.left()) {
    Discard(guard, pages);
    return Error(FOREBAY_OUT_OF_MEMORY, "the limit is reached");
  }
  FOREBAY_ASSIGN_OR_RETURN(Block* const fresh, backing_.pages().Adopt(guard, heap.zone, pages));
  fit_.Free(heap, fresh);
  return absl::OkStatus();
}

// Nothing goes back during the capture, so the pages count as this pool's until its next flush.
void PageHandover::Discard(PoolGuard& guard, std::span<const Physical> pages) {
  const DriverSection unlocked(guard);
  for (const Physical& page : pages) driver_.Release(driver_.Adopt(page), page.bytes);
}

}  // namespace forebay
