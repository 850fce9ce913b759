// Placement, by either rule. A fit knows addresses, sizes and sets of holes: no device, lock or
// stream.
#pragma once

#include <bit>
#include <optional>

#include "allocator/fit/best_fit.h"
#include "allocator/fit/buddy.h"
#include "policies/options.h"

namespace forebay {

// What a request needs: a size that Fit::BlockSize gave, at a multiple of `alignment`.
struct Shape {
  size_t size = 0;
  size_t alignment = 1;
};

// Free memory that may lie across several adjacent holes, of any sets.
struct Run {
  Range range;
  Block* first = nullptr;  // the hole that holds range.begin
};

class Fit {
 public:
  explicit Fit(FitKind kind) : buddy_(kind == FitKind::kBuddy) {}

  bool is_buddy() const { return buddy_; }
  BlockNodes& nodes() { return nodes_; }

  size_t BlockSize(size_t bytes) const { return buddy_ ? std::bit_ceil(bytes) : bytes; }

  // Null if no hole of the set is large enough.
  Block* Allocate(Holes& holes, size_t size) {
    return buddy_ ? buddy::Allocate(holes, nodes_, size) : best_fit::Allocate(holes, nodes_, size);
  }
  Block* AllocateAligned(Holes& holes, Shape shape);

  // Makes a block, or a new chunk, a hole of `holes`.
  void Free(Holes& holes, Block* block) {
    buddy_ ? buddy::Free(holes, nodes_, block) : best_fit::Free(holes, nodes_, block);
  }

  // Where in the run the shape would lie.
  std::optional<Range> Place(const Run& run, Shape shape) const;

  // Takes a part of a run as one block. Runs at lower addresses stay valid; the others do not.
  Block* Carve(const Run& run, Range part);

  // Makes a block a hole of `holes`, all but `part` of it.
  Block* FreeAndCarve(Holes& holes, Block* block, Range part);

  // Checks that a chain of blocks tiles `range`, and that no two of its holes should have merged.
  absl::Status ValidateChain(const Block* first, Range range) const;

 private:
  bool buddy_;
  BlockNodes nodes_;
};

}  // namespace forebay
