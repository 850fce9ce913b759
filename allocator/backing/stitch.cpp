#include "allocator/backing/stitch.h"
#include "policies/knob.h"

namespace forebay {
namespace {

// A run, cut at its first and last page boundary: begin <= whole.begin <= whole.end <= end.
struct Candidate {
  Address begin;
  Range whole;
  Address end;

  size_t lead() const { return whole.begin - begin; }
  size_t trail() const { return end - whole.end; }
  size_t as_last() const { return end - whole.begin; }
};

std::vector<Candidate> FindCandidates(const Pages& pages, Runs runs, size_t alignment) {
  std::vector<Candidate> candidates;
  for (const Run& run : runs) {
    const Range first = pages.At(run.range.begin).range;
    const Range last = pages.At(run.range.end - 1).range;
    const Range whole{first.begin == run.range.begin ? first.begin : first.end,
                      last.end == run.range.end ? last.end : last.begin};
    if (whole.begin > whole.end) continue;  // strictly inside one page
    candidates.push_back({RoundUp(run.range.begin, alignment), whole, run.range.end});
  }
  return candidates;
}

}  // namespace

Stitch PlanStitch(const Pages& pages, Runs runs, Shape shape, size_t granularity) {
  std::vector<Candidate> unused =
      FindCandidates(pages, runs, std::min(shape.alignment, granularity));
  Stitch stitch{{}, shape.size};
  if (unused.empty()) return stitch;
  const auto take = [&](Address begin, Address end) {
    const size_t size = std::min(end - begin, stitch.missing);
    if (size > 0) stitch.pieces.push_back({begin, begin + size});
    stitch.missing -= size;
  };

  const Candidate longest_trail = *std::ranges::max_element(unused, {}, &Candidate::trail);
  const auto first = std::ranges::max_element(unused, {}, &Candidate::lead);
  take(first->begin, first->whole.end);
  unused.erase(first);

  std::ranges::stable_sort(unused, {}, &Candidate::as_last);
  while (stitch.missing > 0 && !unused.empty()) {
    const auto last = std::ranges::lower_bound(unused, stitch.missing, {}, &Candidate::as_last);
    if (last != unused.end() && (KNOB(SMALLFIRST, 0) != 2 || last == unused.begin())) {
      take(last->whole.begin, last->end);
    } else {
      const auto next = KNOB(SMALLFIRST, 0) ? unused.begin() : unused.end() - 1;
      take(next->whole.begin, next->whole.end);
      unused.erase(next);
    }
  }
  take(longest_trail.whole.end, longest_trail.end);
  return stitch;
}

}  // namespace forebay
