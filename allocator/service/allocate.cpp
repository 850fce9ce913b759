// What is tried beyond one pool, before an allocation or a wake fails.
#include "allocator/service/service.h"

namespace forebay {
namespace {

// Callbacks that always claim to have freed something must not hang an allocation.
constexpr int kMaxCallbackRounds = 64;

bool IsOutOfMemory(const absl::Status& status) { return CodeOf(status) == FOREBAY_OUT_OF_MEMORY; }

}  // namespace

absl::StatusOr<Address> ServedDevice::Allocate(ServedPool& asked, Request request) {
  if (&asked != kinds_[FOREBAY_DEVICE_MEMORY].default_pool)
    return AllocateFrom(asked, asked, request);

  SharedPool graph_pool = AnnouncedPool(captures_->AnnouncementOf(request.stream));
  if (graph_pool == nullptr) {
    request.under_capture = UnderCapture::kFail;
    absl::StatusOr<Address> result = AllocateFrom(asked, asked, request);
    if (CodeOf(result.status()) != FOREBAY_STREAM_CAPTURING) return result;
    FOREBAY_ASSIGN_OR_RETURN(graph_pool, GraphPoolFor(request.stream));
    if (graph_pool == nullptr) return result;
  }
  request.under_capture = UnderCapture::kBecomePool;
  return AllocateFrom(*graph_pool, asked, request);
}

absl::Status ServedDevice::Wake(ServedPool& served) {
  absl::Status status = served.pool.Wake();
  for (const SharedPool& other : Pools(served.kind())) {
    if (!IsOutOfMemory(status)) break;
    const size_t held = other->pool.held();
    FOREBAY_RETURN_IF_ERROR(other->pool.Trim(0));
    if (other->pool.held() < held) status = served.pool.Wake();
  }
  return status;
}

void ServedDevice::AddCallback(ServedPool& served, OomCallback callback) {
  const std::lock_guard lock(mutex_);
  served.callbacks.push_back(callback);
}

bool ServedDevice::RemoveCallback(ServedPool& served, OomCallback callback) {
  const std::lock_guard lock(mutex_);
  return std::erase(served.callbacks, callback) > 0;
}

// The callbacks are those of the pool that was asked, whichever serves.
absl::StatusOr<Address> ServedDevice::AllocateFrom(ServedPool& served, ServedPool& asked,
                                                   const Request& request) {
  absl::StatusOr<Address> result = AllocateWithOthersHelp(served, request);
  for (int round = 0; round < kMaxCallbackRounds && IsOutOfMemory(result.status()); ++round) {
    std::unique_lock lock(mutex_);
    const std::vector<OomCallback> callbacks = asked.callbacks;
    lock.unlock();
    bool freed = false;
    for (const auto [function, context] : callbacks) {
      if (function(context, request.bytes) == 0) continue;
      freed = true;
      result = AllocateWithOthersHelp(served, request);
      if (!IsOutOfMemory(result.status())) break;
    }
    if (!freed) break;
  }
  if (!IsOutOfMemory(result.status())) return result;
  ++served.failed_allocations;
  return Explained(served, request, result.status());
}

absl::StatusOr<Address> ServedDevice::AllocateWithOthersHelp(ServedPool& served,
                                                             const Request& request) {
  absl::StatusOr<Address> result = served.pool.Allocate(request);
  if (!IsOutOfMemory(result.status()) || IsHopeless(served, request.bytes)) return result;
  // Trimming is slow, so take more than this request needs, but not everything at first. What a
  // graph pool takes it keeps, so that takes little.
  const size_t some =
      captures_->AnyActive() ? request.bytes : std::max(2 * request.bytes, 256 * kMiB);
  for (const size_t wanted : {some, kNoLimit}) {
    for (const SharedPool& other : Pools(served.kind())) {
      if (other.get() == &served) continue;
      const size_t held = other->pool.held();
      FOREBAY_RETURN_IF_ERROR(TakeIdle(*other, served, request, wanted));
      if (other->pool.held() == held) continue;
      result = served.pool.Allocate(request);
      if (!IsOutOfMemory(result.status())) return result;
    }
  }
  return result;
}

absl::Status ServedDevice::TakeIdle(ServedPool& from, ServedPool& to, const Request& request,
                                    size_t bytes) {
  absl::Status trimmed = from.pool.Trim(SaturatingSub(from.pool.held(), bytes));
  if (CodeOf(trimmed) != FOREBAY_STREAM_CAPTURING) return trimmed;
  const Settings& settings = to.pool.settings();
  if (settings.backing != BackingKind::kPages) return absl::OkStatus();
  const std::vector<Physical> handles =
      from.pool.Surrender(std::min(bytes, SaturatingSub(settings.limit, to.pool.held())));
  absl::Status adopted = handles.empty() ? absl::OkStatus() : to.pool.Adopt(handles, request);
  return IsOutOfMemory(adopted) ? absl::OkStatus() : adopted;
}

// Whether live blocks alone leave no room. Frameworks probe with such requests, and emptying every
// cache for them would only cost time.
bool ServedDevice::IsHopeless(ServedPool& served, size_t bytes) {
  if (served.pool.Stats().live_bytes + bytes > served.pool.settings().limit) return true;
  for (const SharedPool& each : Pools(served.kind())) {
    const forebay_stats stats = each->pool.Stats();
    bytes += std::min(stats.live_bytes, stats.reserved_bytes);  // nothing, if it sleeps
  }
  const DeviceBudget& shared = budget(served.kind());
  const size_t free = served.supply.Memory().value_or(MemoryInfo{}).free;
  return bytes > std::min(shared.limit(), shared.held() + free);
}

absl::Status ServedDevice::Explained(ServedPool& served, const Request& request,
                                     const absl::Status& failure) {
  Shortage shortage = served.pool.DescribeShortage(request);
  shortage.holders = Service::Get().RankHolders(served.pool);
  shortage.refusal = std::string(failure.message());
  for (const SharedPool& each : Pools(served.kind())) {
    const forebay_stats stats = each->pool.Stats();
    const size_t free = SaturatingSub(stats.reserved_bytes, stats.live_bytes);
    if (each.get() != &served) shortage.free_in_other_pools += free;
  }
  shortage.capturing = captures_->AnyActive();
  return MakeError(FOREBAY_OUT_OF_MEMORY, Explain(shortage));
}

}  // namespace forebay
