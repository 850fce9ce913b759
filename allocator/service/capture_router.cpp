#include "allocator/service/capture_router.h"

#include "allocator/service/dropped_graphs.h"

namespace forebay {

CaptureRouter::CaptureRouter(Captures& captures, DevicePools pools, PoolRegistry& registry,
                             const Reclaimer& reclaimer)
    : captures_(captures), pools_(pools), registry_(registry), reclaimer_(reclaimer) {}

absl::Status CaptureRouter::Announce(ServedPool& served, Stream stream) {
  FOREBAY_RETURN_IF_ERROR(captures_.device().graphs().status());
  if (served.is_default() || served.kind() != FOREBAY_DEVICE_MEMORY) {
    return Error(FOREBAY_INVALID_ARGUMENT,
                 "pool \"%s\" cannot be a graph pool, which is a named pool of device memory",
                 served.name());
  }
  if (stream == nullptr) {
    return Error(FOREBAY_INVALID_ARGUMENT, "the default stream cannot be captured");
  }
  FOREBAY_ASSIGN_OR_RETURN(const StreamInfo info,
                           InspectOrdinaryStream(captures_.device(), stream));
  if (captures_.IsAnnounced(stream)) {
    return Error(FOREBAY_IN_USE, "a capture on stream %p is already announced", stream);
  }
  for (const SharedPool& each : pools_.Own()) each->outer().ReleaseWithheld();
  const uint64_t announcement = ++last_announcement_;
  FOREBAY_RETURN_IF_ERROR(served.pool().Announce(announcement));
  if (absl::Status status = MakeRoom(); !status.ok()) {
    served.pool().Conclude(nullptr);
    return status;
  }
  for (const SharedPool& each : pools_.Own()) each->pool().PrepareForCapture();
  captures_.Announce(announcement, stream, info.per_thread);
  {
    const LockGuard lock(service_mutex);
    announced_[announcement] = served.shared_from_this();
  }
  CloseFastPaths();
  return absl::OkStatus();
}

// The entry is taken out first, so that of two threads only one concludes it.
absl::Status CaptureRouter::Conclude(ServedPool& served) {
  decltype(announced_)::node_type entry;
  {
    const LockGuard lock(service_mutex);
    const auto found =
        std::ranges::find_if(announced_, [&](auto& each) { return each.second.get() == &served; });
    if (found == announced_.end()) {
      return Error(FOREBAY_INVALID_ARGUMENT, "no capture is announced with pool \"%s\"",
                   served.name());
    }
    entry = announced_.extract(found);
  }
  const absl::StatusOr<std::shared_ptr<Capture>> unseen = captures_.Conclude(entry.key());
  if (!unseen.ok()) {
    const LockGuard lock(service_mutex);
    announced_.insert(std::move(entry));
    return unseen.status();
  }
  served.pool().Conclude(*unseen);
  return absl::OkStatus();
}

void CaptureRouter::Expect() {
  if (!captures_.any_foreseen()) MakeRoom().IgnoreError();  // the capture begins even so
  captures_.Expect();
  CloseFastPaths();
}

absl::StatusOr<SharedPool> CaptureRouter::PoolFor(Stream stream) {
  FOREBAY_ASSIGN_OR_RETURN(const std::shared_ptr<Branch> branch, captures_.FindBranch(stream));
  if (branch == nullptr) return nullptr;
  const std::shared_ptr<Capture>& capture = branch->capture();
  if (const LockGuard lock(service_mutex); SharedPool known = FindOrReuse(capture)) return known;

  FOREBAY_ASSIGN_OR_RETURN(const MemoryInfo memory, captures_.device().Memory());
  const LockGuard lock(service_mutex);
  if (SharedPool known = FindOrReuse(capture)) return known;
  const std::string name = absl::StrFormat("graph %d", own_pools_.size() + 1);
  own_pools_.push_back({capture, registry_.CreateForOneGraph(name, memory)});
  return own_pools_.back().served;
}

Pools CaptureRouter::OwnPools() const {
  Pools pools;
  const LockGuard lock(service_mutex);
  for (const GraphPool& each : own_pools_) pools.push_back(each.served);
  return pools;
}

void CaptureRouter::ForgetGraphs() {
  const LockGuard lock(service_mutex);
  for (const GraphPool& each : own_pools_) each.graph->gone = true;
}

// The pool table still holds them.
void CaptureRouter::ForgetPools() {
  const LockGuard lock(service_mutex);
  announced_.clear();
  own_pools_.clear();
}

// A capture can take only pages whose work is known to be complete. It is likely to need what its
// warm-up left idle, so where the device lacks room for that, this is the last chance to wait.
absl::Status CaptureRouter::MakeRoom() {
  // The owner of a pool that it has destroyed has most likely dropped its graphs too.
  AwaitDroppedGraphs(registry_.Orphans());
  const size_t idle = reclaimer_.IdleBytes();
  if (idle == 0) return absl::OkStatus();
  FOREBAY_ASSIGN_OR_RETURN(const MemoryInfo memory, captures_.device().Memory());
  // Before this device's first pool, the idle memory is another context's.
  const DeviceBudget* budget = registry_.BudgetIfStarted();
  const size_t room = budget != nullptr ? budget->Room(memory) : memory.free;
  return 2 * idle <= room ? absl::OkStatus() : reclaimer_.TrimWhatIsPossible();
}

void CaptureRouter::CloseFastPaths() const {
  for (const SharedPool& each : pools_.Own()) each->outer().CloseFastPath();
}

SharedPool CaptureRouter::FindOrReuse(const std::shared_ptr<Capture>& capture) {
  if (const auto found = announced_.find(capture->announcement); found != announced_.end()) {
    return found->second;
  }
  if (const auto own = std::ranges::find(own_pools_, capture, &GraphPool::graph);
      own != own_pools_.end()) {
    return own->served;
  }
  for (GraphPool& each : own_pools_) {
    if (!each.graph->gone) continue;
    each.graph = capture;
    return each.served;
  }
  return nullptr;
}

}  // namespace forebay
