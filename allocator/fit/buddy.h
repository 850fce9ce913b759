// Buddy: every block is a power of two, at a multiple of its size from its chunk's start. A block
// is only ever halved, or merged with its other half.
#pragma once

#include "allocator/fit/block.h"
#include "allocator/fit/holes.h"

namespace forebay::buddy {

// `size` is a power of two.
Block* Allocate(Holes& holes, BlockNodes& nodes, size_t size);

// Also takes a new chunk of any multiple of kMinBlock, and covers it with several roots.
void Free(Holes& holes, BlockNodes& nodes, Block* block);

// The first address in `range` at which a block of `size` may lie, in the chunk of `member`.
Address FirstPlace(const Block& member, Range range, size_t size, size_t alignment);

// Halves `hole` down to `part`, which must be a block that can lie there.
Block* Carve(BlockNodes& nodes, Block* hole, Range part);

// Whether the block has a buddy's size and place.
bool IsWellFormed(const Block& block);

// The block's other half, if that is a hole of `holes`.
Block* FreeBuddy(const Holes& holes, const Block& block);

}  // namespace forebay::buddy
