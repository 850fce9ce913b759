// A page that goes to another pool during a graph capture stays mapped in the first, since an unmap
// could end the capture. That mapping would keep the page on the device after the second pool has
// released it. So both pools know of it, and whichever needs it gone first removes it.
#pragma once

#include "allocator/base/mutex.h"
#include "device/device.h"

namespace forebay {

// Thread-safe. Its lock is taken under that of either pool's Mappings.
class StaleMapping {
 public:
  StaleMapping(VirtualMemory& memory, Range range) : memory_(memory), range_(range) {}

  // Does nothing once it has succeeded, as the addresses may be in use again.
  absl::Status Unmap() {
    const LockGuard lock(mutex_);
    if (is_mapped_) FOREBAY_RETURN_IF_ERROR(memory_.Unmap(range_));
    is_mapped_ = false;
    return absl::OkStatus();
  }

 private:
  VirtualMemory& memory_;
  const Range range_;
  Mutex mutex_;
  bool is_mapped_ ABSL_GUARDED_BY(mutex_) = true;
};

}  // namespace forebay
