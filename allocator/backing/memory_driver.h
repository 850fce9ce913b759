// The device's memory calls, counted and charged to a budget.
//
// Giving something back cannot fail here: a call that the driver refuses is queued, in order with
// those after it, and tried again before the next acquisition. So callers roll back without error
// paths, and nothing leaks.
#pragma once

#include <deque>
#include <functional>

#include "allocator/backing/budget.h"
#include "allocator/backing/supply.h"
#include "allocator/order/captures.h"
#include "stats/driver_counters.h"

namespace forebay {

// The address map covers this many bits, so memory above them is refused.
inline constexpr int kAddressBits = 50;

class MemoryDriver {
 public:
  using Handle = VirtualMemory::Handle;

  MemoryDriver(Supply& supply, Captures& captures, Budget& budget, DriverCounters& counters);
  MemoryDriver(const MemoryDriver&) = delete;
  MemoryDriver& operator=(const MemoryDriver&) = delete;
  ~MemoryDriver() { Settle().IgnoreError(); }

  absl::StatusOr<Range> Allocate(size_t bytes);
  void Free(Range allocation);

  // The rest need a device with virtual memory.
  absl::StatusOr<Range> Reserve(size_t bytes);
  void Unreserve(Range range);
  absl::StatusOr<Handle> Create(size_t bytes);
  void Release(Handle handle, size_t bytes);
  absl::Status Map(Range range, Handle handle);
  absl::Status SetAccess(Range range);
  void Unmap(Range range);

  // For a handle that goes to another pool, instead of back to the device.
  Physical Disown(Handle handle);
  // What is given back from now on is queued, and stays so until no capture is active.
  void PostponeUntilCapturesEnd();

  // Makes the queued calls, and returns the error of the first that fails again.
  absl::Status Settle();
  size_t owed_bytes() const;

 private:
  struct Debt {
    std::function<absl::Status()> call;
    size_t bytes;  // returned to the budget once the call succeeds
  };

  absl::Status BeginAcquiring();
  void GiveBack(Debt debt);

  Supply& supply_;
  Mappings* virtual_memory_;
  Captures& captures_;
  Budget& budget_;
  DriverCounters& counters_;
  std::deque<Debt> debts_;
  bool postponed_ = false;
};

}  // namespace forebay
