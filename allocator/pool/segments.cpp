// Where a pool's memory lies.
#include <mutex>

#include "absl/container/flat_hash_set.h"
#include "allocator/pool/pool.h"

namespace forebay {

std::vector<Segment> Pool::Segments() {
  const std::lock_guard lock(lock_);
  std::vector<Segment> segments;
  absl::flat_hash_set<const Block*> under_windows;
  views_.VisitWindows([&](Block* window) {
    segments.push_back({window->range()});
    for (const Block* piece = Views::FirstPiece(window); piece; piece = piece->next) {
      under_windows.insert(piece);
    }
  });
  for (const Chain& chain : Chains()) {
    if (const std::optional<Range> chunk = chunks_.AllocationAt(chain.range.begin)) {
      segments.push_back({*chunk, !settings_.maps_chunks});
      continue;
    }
    bool extends = false;
    for (const Block* block = chain.first; block != nullptr; block = block->after) {
      const bool counts = !IsUnmapped(*block) && !under_windows.contains(block);
      if (counts && !extends) segments.push_back({block->range()});
      if (counts) segments.back().range.end = block->end();
      extends = counts;
    }
  }
  return segments;
}

}  // namespace forebay
