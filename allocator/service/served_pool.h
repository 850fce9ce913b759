// A pool as the service sees it: with its supply of memory, its callbacks and its timer.
#pragma once

#include <atomic>
#include <memory>
#include <string>
#include <vector>

#include "allocator/pool/pool.h"
#include "allocator/service/idle_timer.h"

namespace forebay {

class ServedDevice;

struct OomCallback {
  forebay_oom_callback function;
  void* context;
  friend bool operator==(OomCallback, OomCallback) = default;
};

// Shared, so that a thread that visits every pool may hold one while another destroys it.
struct ServedPool : std::enable_shared_from_this<ServedPool> {
  ServedPool(std::shared_ptr<ServedDevice> owner, const forebay_pool_spec& spec, Settings settings,
             MemoryInfo memory);

  forebay_memory_kind kind() const { return pool.settings().kind; }
  // Fails in a forked child that cannot use the pool. Ask before any other call.
  absl::Status CheckUsable() const;
  forebay_stats Stats();

  std::shared_ptr<ServedDevice> device;
  Supply supply;
  Pool pool;
  bool is_default = false;
  std::atomic<uint64_t> failed_allocations{0};
  std::atomic<size_t> scopes{0};
  std::vector<OomCallback> callbacks;     // under the service's mutex
  std::unique_ptr<IdleTimer> idle_timer;  // likewise
};

using SharedPool = std::shared_ptr<ServedPool>;

}  // namespace forebay
