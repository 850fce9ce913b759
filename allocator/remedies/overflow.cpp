#include "allocator/remedies/overflow.h"

#include "allocator/base/nvtx.h"
#include "policies/units.h"

namespace forebay {
namespace {

Answer Marked(Answer answer) {
  if (answer.block() != nullptr) answer.block()->flags |= Block::kOverflowed;
  return answer;
}

}  // namespace

Overflow::Overflow(const Settings& settings, Fit& fit, const Budget& budget, Pages& pages,
                   FreeSpace& free_space, PageMapper& mapper)
    : settings_(settings),
      fit_(fit),
      budget_(budget),
      pages_(pages),
      free_space_(free_space),
      mapper_(mapper) {}

Attempt Overflow::RequireEnough(const Miss& miss) {
  if (miss.reach != Miss::Reach::kHostMemory) return Answer::Next();
  const size_t missing = MissingFrom(free_space_.Find({.user = &miss.lane}), miss);
  size_t at_hand = miss.may_view ? miss.survey->state.room : 0;
  for (const Run& run : FindInZone(miss)) at_hand += run.range.size();
  FOREBAY_RETURN_IF_ERROR(CheckAllowed(SaturatingSub(missing, at_hand), miss));
  return Answer::Next();
}

Attempt Overflow::Serve(Miss& miss) {
  if (miss.reach != Miss::Reach::kHostMemory) return Answer::Next();
  const size_t granule = settings_.granularity;
  const Runs on_device = free_space_.Find({.user = &miss.lane});
  std::vector<Run> runs(on_device.begin(), on_device.end());
  const size_t missing = MissingFrom(runs, miss);

  // A view that gets less than a page from the device would save no host memory.
  const Runs in_zone = FindInZone(miss);
  const bool device_helps = missing > 0 && missing + granule <= miss.shape.size;
  if (!device_helps) {
    if (Block* block = free_space_.TakeRun(miss, in_zone)) return Marked(block);
  }
  const size_t reused = miss.may_view ? AddWholePages(in_zone, missing, runs) : 0;
  if (!device_helps && reused == 0) return MapHostPages(miss, in_zone, miss.shape);
  if (reused < missing) return MapHostPages(miss, {}, {missing - reused, granule});

  std::ranges::sort(runs, {}, [](const Run& run) { return run.range.begin; });
  FOREBAY_ASSIGN_OR_RETURN(
      const Answer window,
      mapper_.OpenNewView(miss, runs, PlanStitch(pages_, runs, miss.shape, granule)));
  return Marked(window);
}

size_t Overflow::MissingFrom(Runs on_device, const Miss& miss) const {
  if (!miss.may_view) return miss.shape.size;
  return PlanStitch(pages_, on_device, miss.shape, settings_.granularity).missing;
}

absl::Status Overflow::CheckAllowed(size_t bytes, const Miss& miss) const {
  bytes = RoundUp(bytes, settings_.granularity);
  if (const size_t pinnable = *miss.survey->pinnable; bytes > pinnable) {
    return Error(FOREBAY_OUT_OF_MEMORY, "It takes %s more, and the host can spare %s",
                 FormatSize(bytes), FormatSize(pinnable));
  }
  const size_t left = budget_.overflow_left();
  if (bytes <= left) return absl::OkStatus();
  const bool is_pools_own = settings_.overflow < budget_.shared().overflow_limit() &&
                            left == SaturatingSub(settings_.overflow, budget_.overflow());
  const size_t enough = bytes + (is_pools_own ? budget_.overflow() : budget_.shared().overflow());
  return Error(FOREBAY_OUT_OF_MEMORY,
               "Raise the %s's `overflow`: overflow=%dMiB would have served this request",
               is_pools_own ? "pool" : "device", RoundUp(enough, kMiB) / kMiB);
}

// Adds whole pages to `runs`, until they hold `bytes`, and returns how much they do. With no more
// than that, a stitch has to use all of the device's.
size_t Overflow::AddWholePages(Runs from, size_t bytes, std::vector<Run>& runs) const {
  size_t added = 0;
  for (const Run& run : from) {
    const Range whole = Cut(pages_, run.range).whole;
    if (added >= bytes || whole.size() == 0) continue;
    const Address last = std::min(whole.end, whole.begin + (bytes - added)) - 1;
    runs.push_back({{whole.begin, pages_.At(last).range.end}, run.first});
    added += runs.back().range.size();
  }
  return added;
}

// Enough for the shape, with the end of one of the runs if that helps.
Attempt Overflow::MapHostPages(Miss& miss, Runs runs, Shape shape) {
  Extension extension = pages_.FindExtension(kOverflowZone, Holes(), runs, shape);
  const size_t bytes = extension.shortfall;
  FOREBAY_RETURN_IF_ERROR(CheckAllowed(bytes, miss));
  const nvtx::Scope scope("overflow", bytes);
  const auto map = [&]() -> absl::StatusOr<Block*> {
    FOREBAY_RETURN_IF_ERROR(pages_.Reserve(miss.guard, extension, bytes));
    return pages_.Grow(miss.guard, extension, CutIntoPages(settings_, bytes, settings_.page_size),
                       /*in_burst=*/false);
  };
  const absl::StatusOr<Block*> fresh = map();
  if (CodeOf(fresh.status()) == FOREBAY_OUT_OF_MEMORY) {
    return Error(FOREBAY_OUT_OF_MEMORY, "%s more was refused: %s", FormatSize(bytes),
                 fresh.status().message());
  }
  FOREBAY_RETURN_IF_ERROR(fresh.status());
  fit_.Free(miss.lane.heaps[kOverflowZone], *fresh);
  return Answer::Retry();
}

}  // namespace forebay
