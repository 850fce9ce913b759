// Which views a pool may make although it could grow instead.
//
// Growth is paid for once, but a program may ask for new views for ever, and mapping is slow. So
// views draw on a token bucket of page mappings. It refills with the count of allocations, and not
// with time, so that a program gets the same placement on every run. How far a view may overdraw
// it depends on the growth that the view saves: one that saves a third of the pool is worth a long
// wait for the next, and one that saves a thousandth is made only if views have been rare. While
// earlier views are still in use, only one that saves over a sixteenth of the pool may take the
// mappings beyond kViewHandlesWhileGrowing.
#pragma once

#include <cstddef>
#include <cstdint>

#include "allocator/backing/views.h"

namespace forebay {

class ViewBudget {
 public:
  // These two are for the default slack. Somebody who sets less wants more views for it, so they
  // change in proportion, up to 16 times.
  static constexpr uint64_t kAllocationsPerMapping = 256;
  static constexpr size_t kOverdraftPerPageSaved = 64;
  static constexpr size_t kMostOverdraftPerPageHeld = 4;

  explicit ViewBudget(double slack);

  struct Offer {
    size_t request = 0;
    size_t saved = 0;  // bytes of growth
    size_t held = 0;
    size_t mappings = 0;
    uint64_t allocations = 0;  // the pool's, so far
  };

  // 0 unless the view is worth its mappings now. Then they are spent, and the answer is how many
  // all views together may have, if none can be unmapped yet.
  size_t Buy(const Offer& offer, size_t pages_held);

 private:
  const uint64_t eagerness_;
  uint64_t spent_ = 0;
  uint64_t clock_ = 0;
};

}  // namespace forebay
