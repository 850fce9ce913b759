// The device's memory calls, counted and charged to a budget.
//
// These calls are slow, so they are made in a DriverSection. But what is to be given back is
// decided under the pool's lock, and often on an error path that could not handle a second error.
// So giving back only queues the call, and cannot fail. The queue is flushed in order, before the
// next acquisition at the latest. A call that the driver refuses stays at its head and is tried
// again, so nothing leaks. During a graph capture, which such calls could end, the queue just
// grows.
#pragma once

#include <atomic>
#include <deque>

#include "allocator/backing/budget.h"
#include "allocator/backing/upstream.h"
#include "allocator/base/pool_lock.h"
#include "allocator/order/captures.h"

namespace forebay {

class MemoryDriver {
 public:
  using Handle = VirtualMemory::Handle;

  MemoryDriver(Upstream& upstream, Captures& captures, Budget& budget,
               Location place = Location::kDevice);
  MemoryDriver(const MemoryDriver&) = delete;
  MemoryDriver& operator=(const MemoryDriver&) = delete;
  ~MemoryDriver() { MakeQueuedCalls().IgnoreError(); }

  // ---- Acquiring. All but the first need a device with virtual memory.

  absl::StatusOr<Range> Allocate(size_t bytes) ABSL_EXCLUSIVE_LOCKS_REQUIRED(kDriverSection);
  absl::StatusOr<Range> Reserve(size_t bytes) ABSL_EXCLUSIVE_LOCKS_REQUIRED(kDriverSection);
  absl::StatusOr<Handle> Create(size_t bytes, Residence where = Residence::kDevice)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(kDriverSection);
  // For a page that the pool holds already; see Budget::SpendOnCopy.
  absl::StatusOr<Handle> CreateCopy(size_t bytes, Residence where)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(kDriverSection);
  absl::Status Map(Range range, Handle handle) ABSL_EXCLUSIVE_LOCKS_REQUIRED(kDriverSection);
  absl::Status SetAccess(Range range) ABSL_EXCLUSIVE_LOCKS_REQUIRED(kDriverSection);
  // A probe creates a handle and releases it. During a capture it could not go back.
  bool CanProbe() const { return !captures_.AnyActive(); }
  absl::Status Probe(PoolGuard& guard, size_t bytes);
  bool has_few_addresses() const { return mappings_->has_few_addresses(); }

  // ---- Host pages.

  // Where the pool's new pages go, but for those that overflow.
  Location place() const { return place_; }
  void set_place(Location place) ABSL_EXCLUSIVE_LOCKS_REQUIRED(kDriverSection) { place_ = place; }
  // How much more of the host's memory may be pinned now.
  absl::StatusOr<size_t> PinnableBytes() ABSL_EXCLUSIVE_LOCKS_REQUIRED(kDriverSection);
  size_t host_bytes() const { return mappings_ ? mappings_->bytes_at(Residence::kHost) : 0; }

  // ---- Pinned memory that the pool uses itself, and that no budget counts.

  // Empty if the device has none, the machine cannot spare it, or the driver refuses.
  std::optional<Address> TryAllocatePinned(size_t bytes)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(kDriverSection);
  // Queues the call, as those below do. It waits for copies on the default stream.
  void FreePinned(Range allocation) { Queue({Call::kFreePinned, allocation}); }

  // ---- Giving back. These need no lock, and only queue the call.

  void Free(Range segment);
  void Unreserve(Range range) { Queue({Call::kUnreserve, range}); }
  void Release(Handle handle, size_t bytes) { Queue({Call::kRelease, At(0, bytes), handle}); }
  void Unmap(Range range) { Queue({Call::kUnmap, range}); }
  // Holds up the calls behind it until the default stream's work is complete.
  void WaitForCopies() { Queue({Call::kWait, {}}); }

  // Makes the queued calls, unless a capture is active. Returns the error of one that fails twice.
  absl::Status Flush(PoolGuard& guard);
  // The same, but only if a call has been queued since the last try, and with no error to report.
  // A call that is queued behind one that would wait for work does not count, since its caller may
  // not wait.
  void FlushNew(PoolGuard& guard);
  void FlushNew() ABSL_EXCLUSIVE_LOCKS_REQUIRED(kDriverSection);
  bool has_new_calls() const { return has_new_calls_.load(std::memory_order_relaxed); }

  // Then nothing else can be mapped there yet.
  bool HasQueuedUnmapIn(Range range) const;
  // Whether a flush would wait for work.
  bool HasQueuedWait() const;
  // What the budget gets back when the queue is empty.
  size_t queued_bytes() const;
  bool MayHaveQueuedHostPages() const {
    return budget_.overflow() + host_bytes() > 0 && queued_bytes() > 0;
  }
  // A reset frees plain allocations, and the driver may give their addresses to somebody else.
  void DropQueuedFrees();

  // ---- Handles that go from one pool to another, and count toward the GPU's limit all the way.

  std::vector<Physical> Disown(std::span<const Handle> handles)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(kDriverSection);
  Handle Adopt(const Physical& physical) ABSL_EXCLUSIVE_LOCKS_REQUIRED(kDriverSection);

  // ---- Sleep. A call that was admitted before the pool fell asleep must not make it grow.

  void set_asleep(bool asleep) ABSL_EXCLUSIVE_LOCKS_REQUIRED(kDriverSection) { asleep_ = asleep; }
  bool asleep() const { return asleep_; }
  size_t sleeping_bytes() const { return mappings_ ? mappings_->vacated_bytes() : 0; }

  uint64_t calls() const { return calls_; }
  // Each of these waits for the whole device.
  uint64_t plain_frees() const { return plain_frees_; }

 private:
  struct Call {
    enum Kind : uint8_t { kUnmap, kRelease, kUnreserve, kDismiss, kFree, kFreePinned, kWait } kind;
    Range range;  // for a handle, only its size matters
    Handle handle{};

    size_t budget_bytes() const { return kind == kRelease || kind == kFree ? range.size() : 0; }
    bool waits() const { return kind == kFree || kind == kFreePinned || kind == kWait; }
  };

  absl::StatusOr<Range> AllocatePlain(size_t bytes) ABSL_EXCLUSIVE_LOCKS_REQUIRED(kDriverSection);
  absl::StatusOr<Range> AllocateMapped(size_t bytes) ABSL_EXCLUSIVE_LOCKS_REQUIRED(kDriverSection);
  absl::StatusOr<Handle> CreateHandle(size_t bytes, Residence where)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(kDriverSection);
  absl::Status BeginAcquiring() ABSL_EXCLUSIVE_LOCKS_REQUIRED(kDriverSection);
  absl::Status Flush() ABSL_EXCLUSIVE_LOCKS_REQUIRED(kDriverSection);
  void ReturnSegment(Range segment);
  void Queue(Call call);
  std::optional<Call> NextCall() const;
  absl::Status MakeQueuedCalls();
  absl::Status Make(const Call& call);
  absl::Status ReleaseNow(Handle handle, size_t bytes);

  Upstream& upstream_;
  Mappings* const mappings_;
  Captures& captures_;
  Budget& budget_;
  std::atomic<uint64_t> calls_{0};
  std::atomic<uint64_t> plain_frees_{0};
  std::atomic<Location> place_;
  std::atomic<bool> asleep_{false};
  std::atomic<bool> has_new_calls_{false};

  // Nothing else is locked under it. Only a holder of the growth mutex takes calls off the queue.
  mutable SpinLock lock_;
  std::deque<Call> queue_ ABSL_GUARDED_BY(lock_);
  size_t queued_waits_ ABSL_GUARDED_BY(lock_) = 0;
  absl::btree_map<Address, Handle> mapped_segments_ ABSL_GUARDED_BY(lock_);
};

}  // namespace forebay
