// When a view is worth making. Mapping is slow, and its price on a busy GPU is uncertain, so a pool
// that could grow instead makes views only within a ration.
#pragma once

#include <cstddef>
#include <cstdint>

#include "device/address.h"

namespace forebay {

// Handles that may be mapped for views, for each handle held.
inline constexpr size_t kViewHandlesWhileGrowing = 2;  // strictly fewer than this
inline constexpr size_t kViewHandlesAtLimit = 8;       // idle views are unmapped beyond this
inline constexpr size_t kMaxViews = 1024;              // likewise

// Whether to make a view of `size` that spares the pool `saved` bytes of growth.
bool IsViewWorthMaking(size_t size, size_t saved);

// A token bucket of handle mappings, as deep as the handles held. Its clock is the count of
// allocations, so that the same program gets the same placement on every run.
class ViewRation {
 public:
  static constexpr uint64_t kAllocationsPerMapping = 16;

  // Whether `cost` more mappings are allowed now; if so, they are spent.
  bool Take(size_t cost, uint64_t allocations, size_t handles_held);

 private:
  uint64_t spent_ = 0;
  uint64_t clock_ = 0;
};

// A pool as it nears the most that it can hold. Sizes are in bytes.
struct Pressure {
  size_t capacity = 0;
  size_t live = 0;  // with the request
  size_t highest_live = 0;
  size_t largest_request = 0;
  size_t stranded = 0;  // free, but in pages that are partly live
};

// Thrift is placing each block so as to spend stranded bytes before whole pages. This is how many
// more bytes may be allocated before asking again; 0 means that thrift is due. Its constants were
// fitted to the traces: starting earlier needs a smaller device, and maps more.
size_t BytesUntilThrift(const Pressure& pressure);

// What a block counts for in that. One under a MiB is nothing, so it never needs thrift.
constexpr size_t ThriftBytes(size_t size) { return RoundDown(size, kMiB); }

}  // namespace forebay
