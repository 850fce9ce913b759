#include "allocator/pool/run_finder.h"

namespace forebay {

Runs RunFinder::Find(const Lanes& lanes, const Search& search) {
  runs_.clear();
  const Timeline* user = search.user != nullptr ? &search.user->timeline : nullptr;
  for (const auto& lane : lanes) {
    if (search.user != nullptr && !lanes.MayPass(*lane, *search.user)) continue;
    bool unsafe_known = false;
    for (const Heap& heap : lane->heaps) {
      if (search.zone && heap.zone != search.zone) continue;
      size_t holes = 0;
      heap.VisitLargestFirst([&](Block* hole) {
        if (hole->size < search.least_bytes) return false;
        if (!std::exchange(unsafe_known, true)) lane->timeline.FindUnsafe(user, unsafe_);
        AddSafeParts(hole);
        return ++holes < search.most_holes;
      });
    }
  }
  std::ranges::sort(runs_, {}, [](const Run& run) { return run.range.begin; });
  JoinAdjacent();
  return runs_;
}

void RunFinder::AddSafeParts(Block* hole) {
  Address begin = hole->address;
  for (auto unsafe = std::ranges::upper_bound(unsafe_, begin, {}, &Range::end);
       unsafe != unsafe_.end() && unsafe->begin < hole->end(); ++unsafe) {
    if (begin < unsafe->begin) runs_.push_back({{begin, unsafe->begin}, hole});
    begin = unsafe->end;
  }
  if (begin < hole->end()) runs_.push_back({{begin, hole->end()}, hole});
}

// Two chunks may be adjacent by chance, but a block cannot lie across them.
void RunFinder::JoinAdjacent() {
  size_t count = 0;
  for (const Run& run : runs_) {
    if (count > 0 && runs_[count - 1].range.end == run.range.begin &&
        run.first->before != nullptr) {
      runs_[count - 1].range.end = run.range.end;
    } else {
      runs_[count++] = run;
    }
  }
  runs_.resize(count);
}

}  // namespace forebay
