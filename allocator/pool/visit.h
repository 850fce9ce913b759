// Walks over a pool's blocks, under its lock.
#pragma once

#include <mutex>

#include "allocator/pool/pool.h"

namespace forebay {

// Calls `visit(Range, size_t requested, Tag)` for each live allocation in the block.
template <class Visit>
void VisitLive(const Block& block, Visit visit) {
  if (block.state == Block::State::kLive) visit(block.range(), block.requested, block.tag);
  if (block.state != Block::State::kSlab) return;
  Slab& slab = *block.slab;
  const std::lock_guard lock(slab.lane->slabs.lock);
  for (size_t index = 0; index < slab.capacity; ++index) {
    const Slot slot = slab.slot(index);
    const Address begin = slab.address + (index * slab.slot_size);
    if (slot.in_use()) visit(Range{begin, begin + slab.slot_size}, slot.requested(), slot.tag());
  }
}

// Every block that has memory, and every window.
template <class Visit>
void Pool::VisitBlocks(Visit visit) const {
  for (const Chain& chain : Chains()) {
    for (const Block* block = chain.first; block != nullptr; block = block->after) {
      if (!IsUnmapped(*block)) visit(*block);
    }
  }
  views_.VisitWindows([&](const Block* window) { visit(*window); });
}

}  // namespace forebay
