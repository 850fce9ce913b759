// The slow path. From the cheapest remedy to the dearest:
//
//   1. take free memory from other lanes, or across several holes
//   2. open a window in a kept view
//   3. grow, within the slack
//   4. make a view, growing by what the holes lack
//   5. grow, to the limit
//   6. make the stream wait for another, and try 1 to 5 again
//   7. wait on the host, give idle memory back, and try again; never needed with views
#include <mutex>

#include "allocator/backing/stitch.h"
#include "allocator/pool/pool.h"
#include "policies/knob.h"

namespace forebay {

class Pool::Miss {
 public:
  Miss(Pool& pool, Lane& lane, Stream stream, Shape shape, Purpose purpose)
      : pool_(pool),
        settings_(pool.settings_),
        lane_(lane),
        stream_(stream),
        shape_(shape),
        purpose_(purpose),
        zone_(pool.ZoneFor(shape.size)),
        may_view_(settings_.views && purpose == Purpose::kBlock) {}

  absl::StatusOr<Block*> Serve();

 private:
  // A null block means "not this way"; an error ends the miss.
  using Attempt = absl::StatusOr<Block*>;

  static bool Settled(const Attempt& attempt) { return !attempt.ok() || *attempt != nullptr; }

  Attempt TryWithoutWaiting();
  Attempt TryBehindStreamWaits();
  Attempt TryAfterShrinking();

  Runs FindRuns();
  Block* TakeRun(Runs runs);
  Attempt TryPages(Runs runs, GrowthState state);
  Attempt TryNewView(Runs runs, GrowthState state, Site site);
  Attempt TryChunk(GrowthState state);
  absl::StatusOr<bool> GrowPages(GrowthState state, Site site, size_t need);
  bool RationAllows(size_t handles);
  absl::StatusOr<GrowthState> Survey();
  size_t Step(GrowthState state, size_t need);
  absl::Status NoteRefusal(absl::Status status, size_t step, size_t need);
  Block* Claim(Block* block, uint8_t flags);

  Pool& pool_;
  const Settings& settings_;
  Lane& lane_;
  const Stream stream_;
  const Shape shape_;
  const Purpose purpose_;
  const Zone zone_;
  bool may_view_;
  bool thorough_ = false;           // look at every hole, in both zones
  size_t believed_room_ = SIZE_MAX;  // lowered when the device refuses what it said it had
  bool refused_ = false;
  absl::Status failure_ = absl::OkStatus();  // set when an option is to blame
};

absl::StatusOr<Block*> Pool::ServeMiss(Lane& lane, Stream stream, Shape shape, Purpose purpose) {
  return Miss(*this, lane, stream, shape, purpose).Serve();
}

absl::StatusOr<Block*> Pool::Miss::Serve() {
  pool_.SweepSlabs(/*all=*/false);
  pool_.Observe(&lane_);
  if (Attempt block = TryWithoutWaiting(); Settled(block)) return block;

  // When live blocks alone leave no room, waiting cannot help, and the cache is worth keeping.
  FOREBAY_ASSIGN_OR_RETURN(const GrowthState state, Survey());
  if (pool_.CurrentUsage().live + shape_.size <= state.held + state.room) {
    thorough_ = true;
    pool_.SweepSlabs(/*all=*/true);
    if (Attempt block = TryWithoutWaiting(); Settled(block)) return block;
    if (Attempt block = TryBehindStreamWaits(); Settled(block)) return block;
    if (Attempt block = TryAfterShrinking(); Settled(block)) return block;
  }
  return failure_.ok() ? MakeError(FOREBAY_OUT_OF_MEMORY, "") : failure_;
}

Pool::Miss::Attempt Pool::Miss::TryWithoutWaiting() {
  const bool pages = settings_.backing == BackingKind::kPages && purpose_ != Purpose::kDirect;
  do {
    refused_ = false;
    const Runs runs = purpose_ == Purpose::kDirect ? Runs() : FindRuns();
    if (Block* block = TakeRun(runs)) return block;
    if (Block* window = may_view_ ? pool_.views_.OpenKept(runs, shape_) : nullptr) {
      return Claim(window, Block::kViewed);
    }
    FOREBAY_ASSIGN_OR_RETURN(const GrowthState state, Survey());
    if (Attempt block = pages ? TryPages(runs, state) : TryChunk(state); Settled(block)) {
      return block;
    }
  } while (refused_);
  return nullptr;
}

Pool::Miss::Attempt Pool::Miss::TryBehindStreamWaits() {
  if (purpose_ == Purpose::kDirect) return nullptr;
  for (const auto& other : pool_.lanes_) {
    if (other->timeline.IsSafeFor(&lane_.timeline)) continue;
    FOREBAY_RETURN_IF_ERROR(
        other->timeline.MakeWait(other->live_stream(), lane_.timeline, stream_));
    pool_.Unpark(&lane_);
    pool_.SweepSlabs(/*all=*/true);
    if (Attempt block = TryWithoutWaiting(); Settled(block)) return block;
  }
  return nullptr;
}

// Without views, the only way to join holes is to give them back and ask again.
Pool::Miss::Attempt Pool::Miss::TryAfterShrinking() {
  if (may_view_) return nullptr;
  FOREBAY_ASSIGN_OR_RETURN(const GrowthState state, Survey());
  const size_t enough = SaturatingSub(state.held + state.room, shape_.size + settings_.granularity);
  for (const size_t target : {enough, size_t{0}}) {
    FOREBAY_RETURN_IF_ERROR(pool_.Shrink(target));
    believed_room_ = SIZE_MAX;
    if (Attempt block = TryWithoutWaiting(); Settled(block)) return block;
  }
  return nullptr;
}

Runs Pool::Miss::FindRuns() {
  constexpr size_t kQuickHoles = 256;
  const Search quick{&lane_.timeline, zone_, std::min(shape_.size / 4, settings_.granularity),
                     kQuickHoles};
  return pool_.run_finder_.Find(pool_.lanes_, thorough_ ? Search{.user = &lane_.timeline} : quick);
}

// The best fit among the runs.
Block* Pool::Miss::TakeRun(Runs runs) {
  const Run* best = nullptr;
  Range place;
  for (const Run& run : runs) {
    if (run.range.size() < shape_.size) continue;
    if (best != nullptr && run.range.size() >= best->range.size()) continue;
    if (const std::optional<Range> part = pool_.fit_.Place(run, shape_)) {
      best = &run;
      place = *part;
    }
  }
  return best != nullptr ? Claim(pool_.fit_.Carve(*best, place), 0) : nullptr;
}

Pool::Miss::Attempt Pool::Miss::TryPages(Runs runs, GrowthState state) {
  const Site site = pool_.pages_.FindSite(pool_.frontiers_[zone_], runs, shape_);
  const size_t highest_live =
      std::max(pool_.high_water_.highest_live(), pool_.CurrentUsage().live + shape_.size);
  const bool within_slack = state.held + site.shortfall <= WithSlack(settings_, highest_live);
  if (may_view_ && (!within_slack || Step(state, site.shortfall) == 0)) {
    if (Attempt window = TryNewView(runs, state, site); Settled(window) || refused_) return window;
  }
  FOREBAY_ASSIGN_OR_RETURN(const bool grew, GrowPages(state, site, site.shortfall));
  if (!grew) return nullptr;
  // The run that the site counted on is at least as large now, so it is found again.
  return TakeRun(FindRuns());
}

Pool::Miss::Attempt Pool::Miss::TryNewView(Runs runs, GrowthState state, Site site) {
  const auto plan = [&] { return PlanStitch(pool_.pages_, runs, shape_, settings_.granularity); };
  Stitch stitch = plan();
  const size_t growth = RoundUp(stitch.missing, settings_.granularity);
  if (growth >= site.shortfall) return nullptr;
  const bool could_grow = Step(state, site.shortfall) > 0;
  if (could_grow) {
    const size_t saved = site.shortfall - growth;
    if (saved < shape_.size / KNOB(SAVE, 4) || shape_.size < KNOB(MINVIEW, 8) * kMiB) return nullptr;
    const size_t new_handles = growth / HandleBytes(settings_, state, growth) + 2;
    if (!RationAllows(pool_.views_.HandlesFor(stitch.pieces) + new_handles)) return nullptr;
  }
  if (growth > 0) {
    FOREBAY_ASSIGN_OR_RETURN(const bool grew, GrowPages(state, site, growth));
    if (!grew) return nullptr;
    runs = FindRuns();
    if (Block* block = TakeRun(runs)) return block;
    stitch = plan();
    if (stitch.missing > 0) return nullptr;
  }
  const size_t most_handles = kViewHandlesAtLimit * pool_.pages_.count();
  if (!pool_.views_.Evict(most_handles, kMaxIdleViews)) lane_.timeline.Observe(stream_);
  Attempt window = pool_.views_.OpenNew(runs, stitch.pieces, shape_.alignment);
  if (window.ok()) return Claim(*window, Block::kViewed);
  if (CodeOf(window.status()) != FOREBAY_OUT_OF_MEMORY) return window;
  may_view_ = false;
  refused_ = true;
  return nullptr;
}

bool Pool::Miss::RationAllows(size_t handles) {
  const size_t most = kViewHandlesWhileGrowing * pool_.pages_.count();
  if (handles >= most) return false;
  if (!pool_.view_ration_.Take(handles, pool_.CountAllocations(), pool_.pages_.count())) {
    return false;
  }
  if (pool_.views_.Evict(most - handles - 1, kMaxIdleViews)) return true;
  lane_.timeline.Observe(stream_);
  return pool_.views_.Evict(most - handles - 1, kMaxIdleViews);
}

Pool::Miss::Attempt Pool::Miss::TryChunk(GrowthState state) {
  const bool direct = purpose_ == Purpose::kDirect;
  const size_t need = pool_.chunks_.BytesFor(shape_);
  const size_t exact = need <= state.room ? RoundUp(need, settings_.granularity) : 0;
  const size_t step = direct ? exact : Step(state, need);
  if (step == 0) return nullptr;
  const Attempt chunk = pool_.chunks_.Acquire(step, shape_);
  if (!chunk.ok()) {
    FOREBAY_RETURN_IF_ERROR(NoteRefusal(chunk.status(), step, exact));
    return nullptr;
  }
  Block* whole = *chunk;
  whole->holes = &lane_.heaps[zone_];
  if (direct) return Claim(whole, Block::kDirect);
  const Range place{whole->address, whole->address + shape_.size};
  pool_.fit_.Free(lane_.heaps[zone_], whole);
  return Claim(pool_.fit_.Carve({whole->range(), whole}, place), 0);
}

absl::StatusOr<bool> Pool::Miss::GrowPages(GrowthState state, Site site, size_t need) {
  const size_t step = Step(state, need);
  if (step == 0) return false;
  const Attempt fresh = pool_.pages_.Grow(pool_.frontiers_[zone_], site, step,
                                          HandleBytes(settings_, state, step));
  if (!fresh.ok()) {
    FOREBAY_RETURN_IF_ERROR(NoteRefusal(fresh.status(), step, need));
    return false;
  }
  pool_.fit_.Free(lane_.heaps[zone_], *fresh);
  return true;
}

absl::StatusOr<GrowthState> Pool::Miss::Survey() {
  FOREBAY_ASSIGN_OR_RETURN(const MemoryInfo memory, pool_.device_.Memory());
  GrowthState state = pool_.budget_.Survey(memory);
  state.room = std::min(state.room, RoundDown(believed_room_, settings_.granularity));
  return state;
}

// 0 if the pool may not grow by `need`.
size_t Pool::Miss::Step(GrowthState state, size_t need) {
  const absl::StatusOr<size_t> step = StepBytes(settings_, state, need);
  failure_ = step.status();
  return step.value_or(0);
}

// A device's free bytes are a hint: others allocate too, and the driver has its own needs.
absl::Status Pool::Miss::NoteRefusal(absl::Status status, size_t step, size_t need) {
  if (CodeOf(status) != FOREBAY_OUT_OF_MEMORY) return status;
  believed_room_ = step > need ? std::max(need, step / 2) : step - 1;
  refused_ = true;
  return absl::OkStatus();
}

Block* Pool::Miss::Claim(Block* block, uint8_t flags) {
  block->holes = &lane_.heaps[HeapOf(*block).zone];
  block->flags = flags;
  return block;
}

}  // namespace forebay
