// A pool's virtual memory, with a record of every handle and mapping.
//
// The handles that it gives out are names of its own. So the physical memory behind them can go and
// come back, move to the host, be shown to peers, or pass to another pool, and the pool above need
// not know.
#pragma once

#include <array>
#include <atomic>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "absl/container/btree_map.h"
#include "allocator/backing/residence.h"
#include "allocator/backing/stale_mapping.h"

namespace forebay {

// A handle of the device's.
struct Physical {
  VirtualMemory::Handle handle{};
  size_t bytes = 0;
  std::vector<std::weak_ptr<StaleMapping>> stale{};  // in the pools that had it before
};

// Thread-safe. Its lock is held across the driver's calls, so it is never taken under a pool's.
class Mappings final : public VirtualMemory {
 public:
  // `device` has virtual memory.
  explicit Mappings(Device& device) : device_(device), memory_(**device.virtual_memory()) {}

  bool has_few_addresses() const override { return memory_.has_few_addresses(); }
  absl::StatusOr<Address> Reserve(size_t bytes) override { return memory_.Reserve(bytes); }
  absl::Status Unreserve(Range range) override { return memory_.Unreserve(range); }
  absl::StatusOr<Handle> Create(size_t bytes) override { return Create(bytes, Residence::kDevice); }
  absl::StatusOr<Handle> Create(size_t bytes, Residence where);
  absl::Status Release(Handle handle) override;
  absl::Status Map(Range range, Handle handle) override;
  // For the peers too.
  absl::Status SetAccess(Range range) override;
  absl::Status Unmap(Range range) override;

  // Gives a peer access to all mappings, present and future. After a failure, call it again.
  absl::Status Admit(const std::shared_ptr<Device>& peer);
  // Future mappings are not for the peer.
  void Dismiss(const Device& peer);

  // The handles that are mapped side by side under a range, and the address of the first.
  struct Span {
    Address begin = 0;
    std::vector<Physical> handles;
  };
  Span Under(Range range) const;
  // The longest stretch of `region` around the address that is mapped, to memory on the device.
  std::optional<Range> RunAround(Address address, Range region) const;

  // Vacate gives back all physical memory that is on the device, and Refill maps fresh memory at
  // the same addresses. Either may fail halfway; a later call of either goes on from there.
  absl::Status Vacate();
  absl::Status Refill();
  size_t bytes_at(Residence where) const { return bytes_[static_cast<size_t>(where)]; }
  size_t vacated_bytes() const { return vacated_bytes_; }
  // Empty while it is vacated.
  std::optional<Residence> ResidenceOf(Handle handle) const;

  // Swaps the physical memory of each pair of handles, and maps the new behind every mapping of the
  // first. No work may be using those. If it fails, all is as before; or, if the driver will not
  // even put the old memory back, is_whole() is false until a Refill.
  struct Pair {
    Handle page;
    Handle copy;
  };
  absl::Status Exchange(std::span<const Pair> pairs);
  bool is_whole() const { return is_whole_; }

  // Takes handles out, for another pool. Their mappings become stale, and remain to be unmapped.
  std::vector<Physical> Detach(std::span<const Handle> handles);
  Handle Attach(Physical physical, Residence where = Residence::kDevice);

 private:
  struct Memory {
    size_t bytes = 0;
    std::optional<Handle> physical;  // empty while vacated
    Residence where = Residence::kDevice;
    std::vector<std::weak_ptr<StaleMapping>> stale{};
  };

  struct Mapping {
    Range range;
    Handle handle{};
    bool present = true;  // false while vacated
    bool is_open = true;  // false from then until access has been set again
  };

  // Its stale mappings go first, or they would keep the memory on the device.
  absl::Status ReleasePhysical(Memory& memory);
  // These two skip what is done already, so a second call goes on after a failure.
  absl::Status UnmapAll(std::span<Mapping* const> mappings);
  absl::Status RemapAll(std::span<Mapping* const> mappings) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void Swap(std::span<const Pair> pairs) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  std::atomic<size_t>& Total(Residence where) { return bytes_[static_cast<size_t>(where)]; }
  absl::Status OpenToAll(Range range) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  absl::Status Grant(Range range, Device& peer);

  Device& device_;
  VirtualMemory& memory_;

  std::array<std::atomic<size_t>, 3> bytes_{};  // by residence
  std::atomic<size_t> vacated_bytes_{0};
  std::atomic<bool> is_whole_{true};
  mutable Mutex mutex_;
  uint64_t names_given_ ABSL_GUARDED_BY(mutex_) = 0;
  absl::btree_map<Handle, Memory> handles_ ABSL_GUARDED_BY(mutex_);
  absl::btree_map<Address, Mapping> mappings_ ABSL_GUARDED_BY(mutex_);  // by end address
  // The mappings of handles that have gone to other pools, also by end address.
  absl::btree_map<Address, std::shared_ptr<StaleMapping>> stale_ ABSL_GUARDED_BY(mutex_);
  std::vector<std::shared_ptr<Device>> peers_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace forebay
