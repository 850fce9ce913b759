// Finds the free memory that a stream, or the host, may use now, whichever lanes hold it.
#pragma once

#include <optional>
#include <vector>

#include "allocator/backing/chain.h"
#include "allocator/pool/lane.h"

namespace forebay {

// Which holes to look at. Leaving out the small and the many keeps a miss quick.
struct Search {
  const Lane* user = nullptr;  // null is the host
  std::optional<Zone> zone = std::nullopt;
  size_t least_bytes = 0;
  size_t most_holes = SIZE_MAX;  // of each heap, largest first
};

class RunFinder {
 public:
  // Valid until the next call, or until a hole changes.
  Runs Find(const Lanes& lanes, const Search& search);

 private:
  void AddSafeParts(Block* hole);
  void JoinAdjacent();

  // Kept between calls, so that a warm miss allocates nothing.
  std::vector<Run> runs_;
  std::vector<Range> unsafe_;
};

}  // namespace forebay
