// Chooses the holes that a new view is made of.
//
// A handle maps only whole, so a view takes the whole pages inside holes. Its two ends are the
// exception: it may begin in the free tail of one page, and end in the free head of another.
#pragma once

#include <vector>

#include "allocator/backing/pages.h"

namespace forebay {

struct Stitch {
  std::vector<Range> pieces;  // in the view's order; they meet at page boundaries
  size_t missing = 0;         // by how much they fall short of the request
};

Stitch PlanStitch(const Pages& pages, Runs runs, Shape shape, size_t granularity);

}  // namespace forebay
