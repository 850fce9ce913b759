// Best fit: blocks of any size, cut from the front of the smallest hole, and merged when freed.
#pragma once

#include "allocator/fit/block.h"
#include "allocator/fit/holes.h"

namespace forebay::best_fit {

inline Block* Allocate(Holes& holes, BlockNodes& nodes, size_t size) {
  Block* block = holes.Find(size);
  if (block == nullptr) return nullptr;
  nodes.Reserve();
  holes.Remove(block);
  if (block->size != size) holes.Insert(nodes.Split(block, size));
  return block;
}

inline void Free(Holes& holes, BlockNodes& nodes, Block* block) {
  if (Block* after = block->after; after != nullptr && after->IsHoleOf(holes)) {
    holes.Remove(after);
    nodes.JoinNext(block);
  }
  if (Block* before = block->before; before != nullptr && before->IsHoleOf(holes)) {
    holes.Remove(before);
    nodes.JoinNext(before);
    block = before;
  }
  holes.Insert(block);
}

// Takes `part` out of `hole`. What is left on either side stays in the hole's set.
inline Block* Carve(BlockNodes& nodes, Block* hole, Range part) {
  Holes& holes = *hole->holes;
  holes.Remove(hole);
  Block* block = hole;
  if (part.begin != hole->address) {
    block = nodes.Split(hole, part.begin - hole->address);
    holes.Insert(hole);
  }
  if (part.end != block->end()) holes.Insert(nodes.Split(block, part.size()));
  block->holes = &holes;
  block->state = Block::State::kHeld;
  return block;
}

}  // namespace forebay::best_fit
