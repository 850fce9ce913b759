// Moves idle pages from one pool of a device straight to another.
//
// During a graph capture nothing may go back to the device, so a pool that needs another's idle
// memory cannot get it by a trim. Instead the first surrenders the handles, and the second maps
// them. The first's mappings go some time after the capture; see StaleMapping.
#pragma once

#include "allocator/backing/paged_backing.h"
#include "allocator/reuse/recycler.h"

namespace forebay {

// One pool's side, under its lock.
class PageHandover {
 public:
  PageHandover(Fit& fit, Lanes& lanes, const Retention& retention, const Budget& budget,
               MemoryDriver& driver, PagedBacking& backing, FreeSpace& free_space, Slabs& slabs,
               Recycler& recycler);

  // Gives up `wanted` bytes of idle pages if it has them, but never more than `most`.
  std::vector<Physical> Surrender(PoolGuard& guard, size_t wanted, size_t most);
  // The pages become a hole in `heap`. If they cannot, they go back to the device.
  absl::Status Adopt(PoolGuard& guard, std::span<const Physical> pages, Heap& heap);
  void Discard(PoolGuard& guard, std::span<const Physical> pages);

 private:
  bool MayGiveUpPages() const { return !retention_.keeps_memory() && !driver_.asleep(); }

  Fit& fit_;
  Lanes& lanes_;
  const Retention& retention_;
  const Budget& budget_;
  MemoryDriver& driver_;
  PagedBacking& backing_;
  FreeSpace& free_space_;
  Slabs& slabs_;
  Recycler& recycler_;
};

}  // namespace forebay
