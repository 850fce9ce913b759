#include "allocator/remedies/trimmer.h"

#include "allocator/base/nvtx.h"
#include "policies/sizing.h"

namespace forebay {

Trimmer::Trimmer(const Settings& settings, Lanes& lanes, const Retention& retention,
                 const Budget& budget, MemoryDriver& driver, Backing& backing, Accounts& accounts,
                 FreeSpace& free_space, Slabs& slabs, Recycler& recycler, Exports& exports,
                 BackgroundWait& background_wait, Healer& healer)
    : settings_(settings),
      lanes_(lanes),
      retention_(retention),
      budget_(budget),
      driver_(driver),
      backing_(backing),
      accounts_(accounts),
      free_space_(free_space),
      slabs_(slabs),
      recycler_(recycler),
      exports_(exports),
      background_wait_(background_wait),
      healer_(healer) {}

absl::Status Trimmer::Trim(PoolGuard& guard, size_t target) {
  FOREBAY_RETURN_IF_ERROR(lanes_.captures().RequireNone("give memory back"));
  if (!IsAbove(target) || !retention_.MayRelease()) return driver_.Flush(guard);
  const nvtx::Scope scope("trim", SaturatingSub(budget_.held(), target));
  recycler_.Poll(nullptr);
  slabs_.Sweep(Slabs::Keep::kNone);
  const LoggingScope logging(lanes_.list());
  ReleaseComplete(guard, target);
  if (IsAbove(target)) {
    FOREBAY_RETURN_IF_ERROR(recycler_.Drain(guard));
    ReleaseComplete(guard, target);
  }
  return driver_.Flush(guard);
}

// Taking tens of thousands of pages off the books would hold the lock for milliseconds, so they go
// in batches.
void Trimmer::ReleaseComplete(PoolGuard& guard, size_t target) {
  constexpr size_t kBatchBytes = 2 * kGiB;
  guard.LockGrowth();
  driver_.Flush(guard).IgnoreError();  // what a capture has held back still counts as held
  healer_.ReleaseComplete(guard);
  for (size_t excess = SaturatingSub(budget_.held(), target);
       excess > 0 && retention_.MayRelease();) {
    const size_t wanted = std::min(excess, kBatchBytes);
    const size_t before = backing_.bytes();
    backing_.Release(exports_.WithoutImported(free_space_.FindIdle()), wanted);
    const size_t released = before - backing_.bytes();
    driver_.FlushNew(guard);
    excess = released < wanted ? 0 : SaturatingSub(excess, released);
  }
}

void Trimmer::ReleaseIdle(PoolGuard& guard) {
  background_wait_.Collect();
  healer_.Heal(guard);
  driver_.Flush(guard).IgnoreError();
  if (!retention_.MayRelease()) return;
  const size_t needed = accounts_.CloseWindow();
  const uint64_t allocations = accounts_.CountCalls().allocations;
  const bool busy = std::exchange(allocations_at_last_tick_, allocations) != allocations;
  // A busy pool keeps the slack that it would only grow back.
  const size_t kept = accounts_.Current().live + std::min(settings_.keep, budget_.held());
  const size_t target = std::max(busy ? WithSlack(settings_, needed) : needed, kept);
  const auto holds_too_much = [&] { return budget_.held() >= target + settings_.granularity; };
  if (!holds_too_much() && needed > 0) return;
  const nvtx::Scope scope("trim", SaturatingSub(budget_.held(), target));
  slabs_.Sweep(busy ? Slabs::Keep::kOneOfEachClass : Slabs::Keep::kNone);
  recycler_.Poll(nullptr);
  ReleaseComplete(guard, RoundUp(target, settings_.granularity));

  // These will be complete at the next tick.
  UnreachableFrees unreachable(lanes_);
  if (holds_too_much() && !unreachable.empty() && !background_wait_.is_under_way()) {
    background_wait_.Begin(guard, std::move(unreachable));
  }
}

void Trimmer::DropOutgrownChunks(PoolGuard& guard) {
  const size_t ceiling = ChunkCeiling(settings_, accounts_.highest_live());
  if (budget_.held() <= ceiling || !retention_.MayRelease()) return;
  recycler_.Poll(nullptr);
  ReleaseComplete(guard, ceiling);
}

}  // namespace forebay
