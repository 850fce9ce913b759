#include "allocator/service/reclaimer.h"

#include "allocator/record/warning.h"
#include "allocator/service/dropped_graphs.h"
#include "allocator/service/shortage_survey.h"
#include "allocator/service/shortfall.h"
#include "policies/units.h"
#include "stats/out_of_memory.h"

namespace forebay {
namespace {

bool IsOutOfMemory(const absl::Status& status) { return CodeOf(status) == FOREBAY_OUT_OF_MEMORY; }

bool IsOnHost(ServedPool& served) { return served.pool().place() == Location::kHost; }
bool IsOfGpu(ServedPool& served) {
  return served.kind() == FOREBAY_DEVICE_MEMORY && !IsOnHost(served);
}
bool HasOverflow(ServedPool& served) { return served.settings().overflow > 0 && !IsOnHost(served); }
bool MayOverflow(ServedPool& served) { return thread_may_overflow && HasOverflow(served); }

std::chrono::milliseconds WaitOf(const ServedPool& served) {
  return std::chrono::milliseconds(served.settings().wait_for_memory_ms);
}

// Whether the request would fit if everything else were freed.
bool CouldEverFit(ServedPool& served, size_t bytes) {
  const size_t total = served.pool().upstream().Memory().value_or(MemoryInfo{}).total;
  return bytes <=
         std::min({total, served.settings().limit, served.pool().budget().shared().limit()});
}

// The first request of a spike has waited in vain. The hundreds that follow need not do so again.
bool GoesOnOverflowing(ServedPool& served, const Request& request) {
  const Budget& budget = served.pool().budget();
  return MayOverflow(served) && budget.overflow() > 0 &&
         RoundUp(request.bytes, served.settings().granularity) <= budget.overflow_left();
}

// Moves up to `bytes` of idle pages, for a request that `to` has failed. Moving none is no error.
absl::Status HandOver(Pool& from, Pool& to, const Request& request, size_t bytes) {
  if (to.settings().backing != BackingKind::kPages || to.place() != Location::kDevice)
    return absl::OkStatus();
  const std::vector<Physical> pages = from.Surrender(bytes, to.budget().left());
  if (pages.empty()) return absl::OkStatus();
  absl::Status adopted = to.Adopt(pages, request);
  return IsOutOfMemory(adopted) ? absl::OkStatus() : adopted;
}

}  // namespace

absl::StatusOr<Address> Reclaimer::Allocate(ServedPool& served, const Request& request) {
  const uint64_t shortages = served.pool().shortages();
  absl::StatusOr<Address> result = TryWithCallbacks(served, request);
  if (served.pool().shortages() != shortages) ++served.pool().budget().shared().counters().retries;
  if (IsOutOfMemory(result.status()) && IsOnHost(served))
    result = TryWithOthersHostPages(served, request);
  if (IsOutOfMemory(result.status())) result = TryWithOtherJobs(served, request, std::move(result));
  if (!IsOutOfMemory(result.status())) return result;
  std::string overflow_refusal;
  if (HasOverflow(served)) {
    absl::StatusOr<Address> overflowed =
        thread_may_overflow ? TryOverflow(served, request)
                            : Error(FOREBAY_OUT_OF_MEMORY, "This request was not allowed any");
    if (!IsOutOfMemory(overflowed.status())) return overflowed;
    overflow_refusal = std::string(overflowed.status().message());
  }
  served.CountFailure();
  return Explained(served, request, result.status(), overflow_refusal);
}

absl::StatusOr<Address> Reclaimer::TryWithCallbacks(ServedPool& served, const Request& request) {
  // Callbacks that always claim to have freed something must not hang an allocation.
  constexpr int kMostRounds = 64;
  absl::StatusOr<Address> result = TryWithDroppedGraphs(served, request);
  for (int round = 0; round < kMostRounds && IsOutOfMemory(result.status()); ++round) {
    bool freed = false;
    for (const auto [function, context] : CallbacksFor(served)) {
      if (function(context, request.bytes) == 0) continue;
      freed = true;
      result = TryWithDroppedGraphs(served, request);
      if (!IsOutOfMemory(result.status())) break;
    }
    if (!freed) break;
  }
  return result;
}

// A thread forbids overflow around a request that has an alternative, so that one does not wait.
absl::StatusOr<Address> Reclaimer::TryWithOtherJobs(ServedPool& served, const Request& request,
                                                    absl::StatusOr<Address> failure) {
  absl::StatusOr<Address> result = std::move(failure);
  const auto measure = [&] {
    if (!IsOfGpu(served)) return Shortfall{};
    Pool& pool = served.pool();
    return ShortfallOf(pool, request,
                       {.idle = SaturatingSub(IdleBytes(), pool.DescribeCondition().idle_bytes),
                        .overflow = MayOverflow(served) ? pool.budget().overflow_left() : 0});
  };
  const auto retry = [&] {
    result = TryWithDroppedGraphs(served, request);
    return !IsOutOfMemory(result.status());
  };
  const bool waits = WaitOf(served).count() > 0 && thread_may_overflow &&
                     CouldEverFit(served, request.bytes) && !GoesOnOverflowing(served, request);
  job_.MakeRoom({measure, retry, /*has_alternative=*/!thread_may_overflow},
                waits ? WaitOf(served) : std::chrono::milliseconds());
  return result;
}

// The job goes on, but slowly, and nothing else would tell its owner why.
absl::StatusOr<Address> Reclaimer::TryOverflow(ServedPool& served, Request request) {
  request.may_overflow = true;
  absl::StatusOr<Address> result = served.outer().Allocate(request);
  if (IsOutOfMemory(result.status()) && !IsHopeless(served, request.bytes)) {
    result = TryWithOthersHostPages(served, request);
  }
  const size_t overflow = served.pool().budget().overflow();
  if (result.ok() && overflow > 0 && !has_overflowed_.exchange(true)) {
    recording::Warn({captures_.device().name(), " is full, so ", FormatSize(overflow),
                     " has overflowed to host memory. Work on it is slow until it is freed or "
                     "rebalanced."});
  }
  return result;
}

// The machine's memory and the device's `overflow` are shared too. Other pools may have idle pages
// on the host, or overflowed ones whose work they have not waited for.
absl::StatusOr<Address> Reclaimer::TryWithOthersHostPages(ServedPool& served,
                                                          const Request& request) {
  for (const SharedPool& other : pools_.OnGpu(served.kind())) {
    if (other.get() == &served) continue;
    if (const forebay_stats stats = other->Stats(); stats.host_bytes + stats.overflow_bytes == 0)
      continue;
    absl::Status trimmed = Trim(*other, 0);
    if (!trimmed.ok() && CodeOf(trimmed) != FOREBAY_STREAM_CAPTURING) return trimmed;
  }
  return served.outer().Allocate(request);
}

absl::Status Reclaimer::Wake(ServedPool& served) const {
  const auto bytes = [&] { return IsOfGpu(served) ? served.Stats().sleeping_bytes : 0; };
  return WithRoomFromOthers(served, bytes, [&] { return served.pool().Wake(); });
}

absl::Status Reclaimer::Move(ServedPool& served, Location place) const {
  const auto bytes = [&] { return place == Location::kDevice ? served.Stats().host_bytes : 0; };
  return WithRoomFromOthers(served, bytes, [&] { return served.outer().Move(place); });
}

// Each pool first makes room from its own cache. One that sleeps or is on the host stays as it is.
absl::StatusOr<size_t> Reclaimer::Rebalance() const {
  FOREBAY_RETURN_IF_ERROR(captures_.RequireNone("rebalance"));
  const Pools pools = pools_.Own(FOREBAY_DEVICE_MEMORY);
  size_t wanted = 0;  // what could still come back, if the device had room
  const auto rebalance_each = [&]() -> absl::StatusOr<size_t> {
    size_t remaining = 0;
    for (const SharedPool& served : pools) {
      Pool& pool = served->pool();
      // An earlier rebalance may have left a graph's pool unmapped, which has no handle to wake.
      const Mappings* const mappings = pool.upstream().mappings();
      if (mappings != nullptr && !mappings->is_whole()) FOREBAY_RETURN_IF_ERROR(pool.Wake());
      if (pool.place() == Location::kDevice && !pool.DescribeCondition().is_asleep) {
        FOREBAY_RETURN_IF_ERROR(served->outer().Rebalance());
        wanted += std::min(pool.budget().overflow(), pool.budget().left());
      }
      remaining += pool.budget().overflow();
    }
    return remaining;
  };
  FOREBAY_ASSIGN_OR_RETURN(size_t remaining, rebalance_each());
  // Other pools give what is wanted, and all that they have only if that has not made enough room.
  for (const bool takes_all : {false, true}) {
    if (wanted == 0) break;
    const DeviceBudget& shared = pools.front()->pool().budget().shared();
    FOREBAY_RETURN_IF_ERROR(
        TrimTo(shared, takes_all ? 0 : SaturatingSub(shared.held_on_gpu(), wanted)));
    wanted = 0;
    FOREBAY_ASSIGN_OR_RETURN(remaining, rebalance_each());
  }
  if (wanted == 0) return remaining;
  const auto measure = [&] {
    return ShortfallToReturn(pools.front()->pool(), wanted, /*dispensable=*/wanted);
  };
  job_.MakeRoom({measure, [] { return true; }});
  return rebalance_each();
}

absl::Status Reclaimer::WithRoomFromOthers(ServedPool& served, absl::FunctionRef<size_t()> bytes,
                                           absl::FunctionRef<absl::Status()> attempt) const {
  absl::Status status = attempt();
  if (IsOutOfMemory(status)) AwaitDroppedGraphs(pools_.OnGpu(served.kind()));
  for (const SharedPool& other : pools_.OnGpu(served.kind())) {
    if (!IsOutOfMemory(status)) break;
    const Budget& budget = other->pool().budget();
    const size_t held = budget.held() + budget.overflow();
    FOREBAY_RETURN_IF_ERROR(Trim(*other, 0));
    if (budget.held() + budget.overflow() < held) status = attempt();
  }
  if (!IsOutOfMemory(status) || bytes() == 0) return status;
  const auto measure = [&] { return ShortfallToReturn(served.pool(), bytes()); };
  const auto retry = [&] { return !IsOutOfMemory(status = attempt()); };
  if (job_.MakeRoom({measure, retry}, WaitOf(served))) return status;
  return MakeError(FOREBAY_OUT_OF_MEMORY,
                   WithOtherJobs(std::string(status.message()), job_.DescribeOthers()));
}

size_t Reclaimer::IdleBytes() const {
  size_t idle = 0;
  for (const SharedPool& served : pools_.OnGpu(FOREBAY_DEVICE_MEMORY)) {
    idle += served->pool().DescribeCondition().idle_bytes;
  }
  return idle;
}

absl::Status Reclaimer::TrimTo(const DeviceBudget& budget, size_t target) const {
  const Pools pools = pools_.OnGpu(FOREBAY_DEVICE_MEMORY);
  const auto excess = [&] { return SaturatingSub(budget.held_on_gpu(), target); };
  const auto trim_each = [&] {
    absl::Status status;
    for (const SharedPool& served : pools) {
      if (excess() == 0) break;
      status.Update(Trim(*served, SaturatingSub(served->held(), excess())));
    }
    return status;
  };
  if (absl::Status status = trim_each(); !status.ok() || excess() == 0) return status;
  AwaitDroppedGraphs(pools);
  return trim_each();
}

absl::Status Reclaimer::TrimWhatIsPossible() const {
  for (const SharedPool& served : pools_.OnGpu(FOREBAY_DEVICE_MEMORY)) {
    absl::Status trimmed = Trim(*served, 0);
    if (!trimmed.ok() && CodeOf(trimmed) != FOREBAY_STREAM_CAPTURING) return trimmed;
  }
  return absl::OkStatus();
}

absl::StatusOr<size_t> Reclaimer::TrimOwn() const {
  const Pools pools = pools_.Own();
  AwaitDroppedGraphs(pools);
  size_t returned = 0;
  for (const SharedPool& served : pools) {
    const size_t held = served->held();
    FOREBAY_RETURN_IF_ERROR(served->outer().Trim(0));
    returned += SaturatingSub(held, served->held());
  }
  return returned;
}

absl::StatusOr<Address> Reclaimer::TryWithDroppedGraphs(ServedPool& served,
                                                        const Request& request) {
  absl::StatusOr<Address> result = TryAmongContexts(served, request);
  if (!IsOutOfMemory(result.status())) return result;
  const Pools pools = pools_.OnGpu(served.kind());
  const auto knows_graphs = [](const auto& each) { return each->pool().captures().any_seen(); };
  if (std::ranges::none_of(pools, knows_graphs) || IsHopeless(served, request.bytes)) return result;
  // The driver may also have reported a graph just now, after the attempt had passed its pool.
  AwaitDroppedGraphs(pools);
  return TryAmongContexts(served, request);
}

// Other contexts go on allocating while their pools are trimmed one by one. They may take what has
// just been given back, or leave memory idle where the trim has already been. So a failure is final
// only if they have kept still meanwhile, or after many rounds.
absl::StatusOr<Address> Reclaimer::TryAmongContexts(ServedPool& served, const Request& request) {
  constexpr int kMostRounds = 16;
  absl::StatusOr<Address> result = TryWithOthersMemory(served, request);
  uint64_t calls = 0;
  for (int round = 1; round < kMostRounds && IsOutOfMemory(result.status()); ++round) {
    const uint64_t before = std::exchange(calls, CountCallsInOtherContexts(served.kind()));
    if (calls == before) break;
    result = TryWithOthersMemory(served, request);
  }
  return result;
}

absl::StatusOr<Address> Reclaimer::TryWithOthersMemory(ServedPool& served, const Request& request) {
  absl::StatusOr<Address> result = served.outer().Allocate(request);
  if (!IsOutOfMemory(result.status())) return result;
  const auto releases = [](const SharedPool& each) { return each->outer().ReleaseWithheld(); };
  if (std::ranges::count_if(pools_.OnGpu(served.kind()), releases) > 0) {
    result = served.outer().Allocate(request);
  }
  if (!IsOutOfMemory(result.status()) || IsHopeless(served, request.bytes)) return result;
  // Trimming is slow, so take more than this request needs, but not everything at first. What a
  // graph pool takes it keeps, so that takes little.
  const size_t some =
      captures_.AnyActive() ? request.bytes : std::max(2 * request.bytes, 256 * kMiB);
  for (const size_t wanted : {some, kNoLimit}) {
    for (const SharedPool& other : pools_.OnGpu(served.kind())) {
      const size_t held = other->held();
      if (other.get() == &served || (held == 0 && IsOnHost(*other))) continue;
      FOREBAY_RETURN_IF_ERROR(TakeIdle(*other, served, request, wanted));
      if (other->held() == held) continue;
      result = served.outer().Allocate(request);
      if (!IsOutOfMemory(result.status())) return result;
    }
  }
  return result;
}

absl::Status Reclaimer::TakeIdle(ServedPool& from, ServedPool& to, const Request& request,
                                 size_t bytes) {
  absl::Status trimmed = Trim(from, SaturatingSub(from.held(), bytes));
  if (CodeOf(trimmed) != FOREBAY_STREAM_CAPTURING) return trimmed;
  return HandOver(from.pool(), to.pool(), request, bytes);
}

// Another context may be capturing, have failed, or have been destroyed. That is no error of this
// one's: its memory just stays where it is.
absl::Status Reclaimer::Trim(ServedPool& served, size_t target) const {
  absl::Status status = served.outer().Trim(target);
  return pools_.Owns(served) ? status : absl::OkStatus();
}

// What the default pool's callbacks free becomes idle memory, which serves any pool.
std::vector<OomCallback> Reclaimer::CallbacksFor(const ServedPool& served) const {
  std::vector<OomCallback> callbacks = served.Callbacks();
  if (served.is_default()) return callbacks;
  for (const SharedPool& other : pools_.Own(served.kind())) {
    if (other->is_default()) std::ranges::copy(other->Callbacks(), std::back_inserter(callbacks));
  }
  return callbacks;
}

// Allocations and frees.
uint64_t Reclaimer::CountCallsInOtherContexts(forebay_memory_kind kind) const {
  uint64_t calls = 0;
  for (const SharedPool& served : pools_.OnGpu(kind)) {
    if (pools_.Owns(*served)) continue;
    const forebay_stats stats = served->Stats();
    const uint64_t frees = stats.allocations - stats.live_blocks;
    calls += stats.allocations + frees;
  }
  return calls;
}

// Whether live blocks alone leave no room. Frameworks probe with such requests, and emptying every
// cache for them would only cost time.
bool Reclaimer::IsHopeless(ServedPool& served, size_t bytes) const {
  const auto live_on_device = [](const forebay_stats& stats) {
    return SaturatingSub(stats.live_bytes, stats.overflow_bytes);
  };
  // No other pool's device memory is of any use to a pool on the host.
  if (IsOnHost(served)) return true;
  // What other pools give, a block that is going to overflow need not take from the host.
  if (MayOverflow(served)) bytes = SaturatingSub(bytes, served.settings().overflow);
  if (live_on_device(served.Stats()) + bytes > served.settings().limit) return true;
  for (const SharedPool& each : pools_.OnGpu(served.kind())) {
    const forebay_stats stats = each->Stats();
    bytes += std::min(live_on_device(stats), stats.reserved_bytes);  // nothing, if it sleeps
  }
  const DeviceBudget& shared = served.pool().budget().shared();
  Upstream& upstream = served.pool().upstream();
  const MemoryInfo memory = upstream.Obtainable(upstream.Memory().value_or(MemoryInfo{}));
  const size_t free = captures_.device().traits().is_integrated ? memory.total : memory.free;
  return bytes > std::min(shared.limit(), shared.held_on_gpu() + free);
}

absl::Status Reclaimer::Explained(ServedPool& served, const Request& request,
                                  const absl::Status& failure,
                                  std::string_view overflow_refusal) const {
  Shortage shortage = SurveyShortage(served, request, pools_.OnGpu(served.kind()));
  shortage.overflow_refusal = overflow_refusal;
  if (!thread_may_overflow) shortage.overflow_left = 0;
  shortage.refusal = std::string(failure.message());
  if (IsOfGpu(served)) shortage.jobs = job_.DescribeOthers();
  shortage.capturing = captures_.AnyActive();
  // A recorder names its own file, once that is written.
  const char* const hint =
      Observers::StartedRecorder() != nullptr
          ? ""
          : "\n  Flight file: none. With flight=oom in FOREBAY_CONF there would be one, and "
            "`forebay report` would show what held the memory.";
  return MakeError(FOREBAY_OUT_OF_MEMORY, Explain(shortage) + hint);
}

}  // namespace forebay
