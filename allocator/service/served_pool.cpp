#include "allocator/service/served_pool.h"

#include "allocator/service/served_device.h"

namespace forebay {

ServedPool::ServedPool(std::shared_ptr<ServedDevice> owner, const forebay_pool_spec& spec,
                       Settings settings, MemoryInfo memory)
    : device(std::move(owner)),
      supply(device->device(), spec, settings),
      pool(spec.name, supply, device->captures(), std::move(settings), device->budget(spec.kind),
           memory) {
  if (const std::optional<size_t> period = pool.settings().release_after_ms) {
    idle_timer = std::make_unique<IdleTimer>(std::chrono::milliseconds(*period),
                                             [this] { pool.ReleaseIdle(); });
  }
}

absl::Status ServedPool::CheckUsable() const {
  FOREBAY_RETURN_IF_ERROR(device->CheckUsable());
  if (!pool.abandoned()) return absl::OkStatus();
  return Error(FOREBAY_UNAVAILABLE,
               "the pages of pool \"%s\" are shared with the process that this one was forked "
               "from, so the child can only free its blocks",
               pool.name());
}

forebay_stats ServedPool::Stats() {
  forebay_stats stats = pool.Stats();
  stats.failed_allocations = failed_allocations;
  return stats;
}

}  // namespace forebay
