#include "allocator/fit/buddy.h"

#include <algorithm>
#include <bit>

namespace forebay::buddy {
namespace {

size_t OffsetOf(const Block& block) { return block.buddy_offset * kMinBlock; }

Block* Split(BlockNodes& nodes, Block* block, size_t size) {
  Block* rest = nodes.Split(block, size);
  rest->buddy_offset = block->buddy_offset + (size / kMinBlock);
  rest->holes = block->holes;
  rest->state = Block::State::kHeld;
  return rest;
}

void FreePowerOfTwo(Holes& holes, BlockNodes& nodes, Block* block) {
  while (Block* other_half = FreeBuddy(holes, *block)) {
    holes.Remove(other_half);
    if (other_half == block->before) block = other_half;
    nodes.JoinNext(block);
  }
  holes.Insert(block);
}

}  // namespace

Block* Allocate(Holes& holes, BlockNodes& nodes, size_t size) {
  Block* hole = holes.Find(size);
  return hole != nullptr ? Carve(nodes, hole, {hole->address, hole->address + size}) : nullptr;
}

void Free(Holes& holes, BlockNodes& nodes, Block* block) {
  while (!std::has_single_bit(block->size)) {
    Block* rest = Split(nodes, block, std::bit_floor(block->size));
    holes.Insert(block);
    block = rest;
  }
  FreePowerOfTwo(holes, nodes, block);
}

Address FirstPlace(const Block& member, Range range, size_t size, size_t alignment) {
  const Address chunk = member.address - OffsetOf(member);
  if (chunk % std::min(size, alignment) != 0) return range.end;  // no place has both properties
  return alignment > size ? RoundUp(range.begin, alignment)
                          : chunk + RoundUp(range.begin - chunk, size);
}

Block* Carve(BlockNodes& nodes, Block* hole, Range part) {
  Holes& holes = *hole->holes;
  holes.Remove(hole);
  Block* block = hole;
  while (block->size > part.size()) {
    Block* other_half = Split(nodes, block, block->size / 2);
    if (other_half->address <= part.begin) std::swap(block, other_half);
    holes.Insert(other_half);
  }
  return block;
}

bool IsWellFormed(const Block& block) {
  const size_t expected = block.before ? OffsetOf(*block.before) + block.before->size : 0;
  return std::has_single_bit(block.size) && OffsetOf(block) == expected &&
         expected % block.size == 0;
}

Block* FreeBuddy(const Holes& holes, const Block& block) {
  Block* other = (OffsetOf(block) & block.size) != 0 ? block.before : block.after;
  return other != nullptr && other->size == block.size && other->IsHoleOf(holes) ? other : nullptr;
}

}  // namespace forebay::buddy
