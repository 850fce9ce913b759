// What has happened in all of a device's pools of one kind of memory; see forebay_totals.
#pragma once

#include <atomic>
#include <cstdint>

namespace forebay {

struct DeviceCounters {
  std::atomic<uint64_t> driver_allocations{0};
  std::atomic<uint64_t> driver_frees{0};
  std::atomic<uint64_t> retries{0};
};

}  // namespace forebay
