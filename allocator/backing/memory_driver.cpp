#include "allocator/backing/memory_driver.h"

#include <algorithm>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "allocator/backing/address_claims.h"

namespace forebay {

MemoryDriver::MemoryDriver(Upstream& upstream, Captures& captures, Budget& budget, Location place)
    : upstream_(upstream),
      mappings_(upstream.mappings()),
      captures_(captures),
      budget_(budget),
      place_(place) {}

absl::StatusOr<Range> MemoryDriver::Allocate(size_t bytes) {
  FOREBAY_ASSIGN_OR_RETURN(const Range segment, upstream_.maps_segments() ? AllocateMapped(bytes)
                                                                          : AllocatePlain(bytes));
  absl::Status status = ClaimAddresses(segment);
  if (status.ok()) status = upstream_.Introduce(segment);
  if (status.ok()) return segment;
  ReturnSegment(segment);
  return status;
}

absl::StatusOr<Range> MemoryDriver::Reserve(size_t bytes) {
  FOREBAY_RETURN_IF_ERROR(BeginAcquiring());
  FOREBAY_ASSIGN_OR_RETURN(const Address address, mappings_->Reserve(bytes));
  const Range range = At(address, bytes);
  if (absl::Status status = ClaimAddresses(range); !status.ok()) {
    Unreserve(range);
    return status;
  }
  return range;
}

absl::StatusOr<MemoryDriver::Handle> MemoryDriver::Create(size_t bytes, Residence where) {
  FOREBAY_RETURN_IF_ERROR(BeginAcquiring());
  const auto create = [&]() ABSL_NO_THREAD_SAFETY_ANALYSIS { return CreateHandle(bytes, where); };
  return budget_.Spend(bytes, create, where);
}

absl::StatusOr<MemoryDriver::Handle> MemoryDriver::CreateCopy(size_t bytes, Residence where) {
  FOREBAY_RETURN_IF_ERROR(BeginAcquiring());
  const auto create = [&]() ABSL_NO_THREAD_SAFETY_ANALYSIS { return CreateHandle(bytes, where); };
  return budget_.SpendOnCopy(bytes, create, where);
}

absl::Status MemoryDriver::Map(Range range, Handle handle) {
  FOREBAY_RETURN_IF_ERROR(BeginAcquiring());
  return mappings_->Map(range, handle);
}

absl::Status MemoryDriver::SetAccess(Range range) {
  FOREBAY_RETURN_IF_ERROR(BeginAcquiring());
  return mappings_->SetAccess(range);
}

absl::Status MemoryDriver::Probe(PoolGuard& guard, size_t bytes) {
  const DriverSection unlocked(guard);
  const absl::StatusOr<Handle> handle = Create(bytes);
  if (handle.ok()) Release(*handle, bytes);
  return handle.status();
}

absl::StatusOr<size_t> MemoryDriver::PinnableBytes() {
  FOREBAY_ASSIGN_OR_RETURN(HostPages* const host, captures_.device().host_pages());
  FOREBAY_ASSIGN_OR_RETURN(const MemoryInfo memory, host->HostMemory());
  return forebay::PinnableBytes(memory);
}

std::optional<Address> MemoryDriver::TryAllocatePinned(size_t bytes) {
  Device& device = captures_.device();
  // With no bus to cross, pinning would only keep the memory from being swapped out.
  if (device.traits().is_host || device.traits().is_integrated) return std::nullopt;
  const absl::StatusOr<MemorySource*> source = device.pinned_memory();
  if (!source.ok()) return std::nullopt;
  const absl::StatusOr<MemoryInfo> memory = (*source)->Memory();
  if (!memory.ok() || bytes > forebay::PinnableBytes(*memory)) return std::nullopt;
  ++calls_;
  const absl::StatusOr<Address> address = (*source)->Allocate(bytes);
  return address.ok() ? std::optional(*address) : std::nullopt;
}

void MemoryDriver::Free(Range segment) {
  Queue({Call::kDismiss, segment});
  ReturnSegment(segment);
}

absl::Status MemoryDriver::Flush(PoolGuard& guard) {
  if (!has_new_calls() && !NextCall()) return absl::OkStatus();
  const DriverSection unlocked(guard);
  return Flush();
}

void MemoryDriver::FlushNew(PoolGuard& guard) {
  if (!has_new_calls()) return;
  const DriverSection unlocked(guard);
  FlushNew();
}

void MemoryDriver::FlushNew() {
  if (has_new_calls_.exchange(false) && !captures_.AnyActive()) MakeQueuedCalls().IgnoreError();
}

bool MemoryDriver::HasQueuedUnmapIn(Range range) const {
  const LockGuard lock(lock_);
  return std::ranges::any_of(queue_, [&](const Call& call) {
    return call.kind == Call::kUnmap && call.range.Overlaps(range);
  });
}

bool MemoryDriver::HasQueuedWait() const {
  const LockGuard lock(lock_);
  return queued_waits_ > 0;
}

size_t MemoryDriver::queued_bytes() const {
  const LockGuard lock(lock_);
  size_t total = 0;
  for (const Call& call : queue_) total += call.budget_bytes();
  return total;
}

void MemoryDriver::DropQueuedFrees() {
  if (upstream_.is_users()) return;
  const LockGuard lock(lock_);
  queued_waits_ -= std::erase_if(queue_, [&](const Call& call) {
    if (call.kind == Call::kFree) budget_.Return(call.range.size());
    return call.kind == Call::kFree || call.kind == Call::kFreePinned;
  });
}

std::vector<Physical> MemoryDriver::Disown(std::span<const Handle> handles) {
  std::vector<Physical> physicals = mappings_->Detach(handles);
  for (const Physical& physical : physicals) budget_.PassOn(physical.bytes);
  return physicals;
}

MemoryDriver::Handle MemoryDriver::Adopt(const Physical& physical) {
  budget_.TakeOver(physical.bytes);
  return mappings_->Attach(physical);
}

absl::StatusOr<Range> MemoryDriver::AllocatePlain(size_t bytes) {
  FOREBAY_RETURN_IF_ERROR(BeginAcquiring());
  FOREBAY_ASSIGN_OR_RETURN(const Address address,
                           budget_.Spend(bytes, [&] { return upstream_.Allocate(bytes); }));
  return At(address, bytes);
}

// One handle, in a range of its own.
absl::StatusOr<Range> MemoryDriver::AllocateMapped(size_t bytes) {
  FOREBAY_ASSIGN_OR_RETURN(const Range segment, Reserve(bytes));
  absl::Cleanup unreserve = [&] { Unreserve(segment); };
  FOREBAY_ASSIGN_OR_RETURN(const Handle handle, Create(bytes));
  absl::Cleanup release = [&] { Release(handle, bytes); };
  FOREBAY_RETURN_IF_ERROR(Map(segment, handle));
  absl::Cleanup unmap = [&] { Unmap(segment); };
  FOREBAY_RETURN_IF_ERROR(SetAccess(segment));
  std::move(unmap).Cancel();
  std::move(release).Cancel();
  std::move(unreserve).Cancel();
  const LockGuard lock(lock_);
  mapped_segments_[segment.begin] = handle;
  return segment;
}

// The kernel would not refuse to pin a page, but kill some process to find room for it. Other
// processes pin too, so the machine is asked before each page. Pools take turns, or two could each
// be promised the last bytes.
absl::StatusOr<MemoryDriver::Handle> MemoryDriver::CreateHandle(size_t bytes, Residence where) {
  if (where == Residence::kDevice) return mappings_->Create(bytes, where);
  static constinit Mutex pinning;
  const LockGuard turn(pinning);
  FOREBAY_ASSIGN_OR_RETURN(const size_t pinnable, PinnableBytes());
  if (bytes <= pinnable) return mappings_->Create(bytes, where);
  return Error(FOREBAY_OUT_OF_MEMORY, "the host has no more memory to spare");
}

absl::Status MemoryDriver::BeginAcquiring() {
  if (asleep_) return Error(FOREBAY_ASLEEP, "the pool has just been put to sleep");
  FOREBAY_RETURN_IF_ERROR(Flush());
  ++calls_;
  return absl::OkStatus();
}

absl::Status MemoryDriver::Flush() {
  FlushNew();
  return !NextCall() || captures_.AnyActive() ? absl::OkStatus() : MakeQueuedCalls();
}

void MemoryDriver::ReturnSegment(Range segment) {
  if (!upstream_.maps_segments()) {
    ++plain_frees_;
    Queue({Call::kFree, segment});
    return;
  }
  const Handle handle = [&] {
    const LockGuard lock(lock_);
    return mapped_segments_.extract(segment.begin).mapped();
  }();
  Unmap(segment);
  Release(handle, segment.size());
  Unreserve(segment);
}

void MemoryDriver::Queue(Call call) {
  const LockGuard lock(lock_);
  if (queued_waits_ == 0) has_new_calls_ = true;
  queue_.push_back(call);
  if (call.waits()) ++queued_waits_;
}

std::optional<MemoryDriver::Call> MemoryDriver::NextCall() const {
  const LockGuard lock(lock_);
  return queue_.empty() ? std::nullopt : std::optional(queue_.front());
}

// A call leaves the queue only once it has succeeded, so an empty queue means that all is done.
absl::Status MemoryDriver::MakeQueuedCalls() {
  while (const std::optional<Call> call = NextCall()) {
    if (call->kind != Call::kDismiss) ++calls_;
    FOREBAY_RETURN_IF_ERROR(Make(*call));
    const LockGuard lock(lock_);
    queue_.pop_front();
    if (call->waits()) --queued_waits_;
  }
  return absl::OkStatus();
}

absl::Status MemoryDriver::Make(const Call& call) {
  switch (call.kind) {
    case Call::kUnmap:
      return mappings_->Unmap(call.range);
    case Call::kRelease:
      return ReleaseNow(call.handle, call.range.size());
    case Call::kUnreserve:
      return mappings_->Unreserve(call.range);
    case Call::kFree:
      FOREBAY_RETURN_IF_ERROR(upstream_.Free(call.range));
      budget_.Return(call.range.size());
      break;
    case Call::kFreePinned:
      FOREBAY_RETURN_IF_ERROR(captures_.device().SynchronizeStream(nullptr));
      return (*captures_.device().pinned_memory())->Free(call.range);
    case Call::kWait:
      return captures_.device().SynchronizeStream(nullptr);
    case Call::kDismiss:
      upstream_.Dismiss(call.range);
  }
  return absl::OkStatus();
}

absl::Status MemoryDriver::ReleaseNow(Handle handle, size_t bytes) {
  const std::optional<Residence> where = mappings_->ResidenceOf(handle);
  FOREBAY_RETURN_IF_ERROR(mappings_->Release(handle));
  where ? budget_.Return(bytes, *where) : budget_.ReturnAbsent(bytes);
  return absl::OkStatus();
}

}  // namespace forebay
