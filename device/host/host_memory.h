// The host device's memory: private anonymous mappings, with huge pages where they fit.
#pragma once

#include <map>
#include <mutex>

#include "device/device.h"

namespace forebay::host {

inline constexpr size_t kHugePage = 2 * kMiB;

// The calls are those of Device.
class HostMemory {
 public:
  HostMemory();
  HostMemory(const HostMemory&) = delete;
  HostMemory& operator=(const HostMemory&) = delete;
  ~HostMemory();

  absl::StatusOr<Address> Allocate(size_t bytes);
  absl::Status Free(Range allocation);
  absl::StatusOr<MemoryInfo> Memory() const;
  absl::Status CheckInsideAllocation(Range range);

  void BeforeFork() { mutex_.lock(); }
  void AfterFork() { mutex_.unlock(); }

 private:
  const size_t page_;
  const size_t total_;

  std::mutex mutex_;
  std::map<Address, Address> allocations_;  // begin to end, as requested
  size_t held_ = 0;
};

}  // namespace forebay::host
