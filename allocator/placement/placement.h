// Placement: how large pages are, and when a view is worth making. It reads the pages and the free
// runs, and returns plans, which the slow path carries out.
//
// A page maps only whole, so the free part of a page that is partly live is stranded: no view can
// have it in its body. Each hole strands about one page. But a page takes as long to map whatever
// its size. So memory that blocks come and go in gets fine pages, and memory that is probably there
// to stay gets coarse ones. That is the memory of a burst: a stretch in which nothing is freed, and
// which makes up most of what is live. Weights and caches are loaded so; a training step seldom is.
//
// The guess may be wrong, and must then cost nothing but time. So the pages of a block end where it
// does, and when coarse pages are used again they are recut for the new block:
//
//   a burst of 48 MiB blocks    |  16   |  16   |  16   |  16   |  16   |  16   |
//   freed; then 24 MiB          |4|4|4|4|4|4|4|4|  16   |  16   |  16   |  16   |
//   or 24 MiB in a new burst    |  16   | 8 | 8 |  16   |  16   |  16   |  16   |
//
// So what a pool held earlier matters only where a page cannot be recut: while work uses it, while
// it is partly live, or in a pool that must keep its memory (see Retention).
#pragma once

#include <vector>

#include "allocator/placement/stitch.h"
#include "allocator/placement/view_budget.h"
#include "policies/settings.h"

namespace forebay {

// One coarse page, and the sizes of those that are to replace it.
struct Recut {
  Range page;
  std::vector<size_t> sizes;
  bool stays_coarse = false;
};

class Placement {
 public:
  Placement(const Settings& settings, const Pages& pages)
      : settings_(settings), pages_(pages), view_budget_(settings.slack) {}

  // ---- Page sizes.

  // What a plan is made in view of.
  struct Situation {
    uint64_t frees = 0;  // of blocks, so far
    size_t live = 0;
    size_t capacity = SIZE_MAX;    // what the pool plans to hold at the most
    bool replaces_driver = false;  // the request would otherwise be one of the driver's plain ones
  };
  void Update(Situation now);
  bool IsInBurst(size_t request) const {
    return SaturatingSub(now_.live, live_before_burst_) + request >= LeastBurst();
  }

  // The pages for a step of growth, of which a request needs `need` bytes. `ends_inside` says that
  // it ends inside the last granule, which the next block will share.
  std::vector<size_t> PlanGrowth(size_t request, size_t step, size_t need, bool ends_inside) const;
  // For a block that is about to lie at `place`. Only pages inside `runs` are recut. Descending.
  std::vector<Recut> PlanRecuts(Range place, Runs runs) const;
  // False if there would be none, whatever the runs.
  bool MayWantRecuts(Range place) const;
  // Whether nothing is live in the page in which `place` ends.
  bool EndsInFreePage(Range place, Runs runs) const;
  // For such a place, after the recuts: whether the block had better leave its place for a hole in
  // fine pages.
  bool PrefersFineHole(Range place, size_t hole) const;

  // ---- Views.

  Stitch PlanView(Runs runs, Shape shape) const {
    return PlanStitch(pages_, runs, shape, settings_.granularity);
  }
  size_t BuyView(const ViewBudget::Offer& offer) { return view_budget_.Buy(offer, pages_.count()); }

 private:
  size_t LeastBurst() const;
  bool KeepsCoarsePages(Range place) const;
  bool EndsInsideCoarsePage(Range place) const;
  size_t FinePage() const;
  size_t CoarsePage() const;
  std::vector<size_t> CutAt(Range page, Address end) const;

  const Settings& settings_;
  const Pages& pages_;
  Situation now_;
  size_t live_before_burst_ = 0;  // when the latest free was first seen
  ViewBudget view_budget_;
};

}  // namespace forebay
