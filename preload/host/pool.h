// The default pool of the `host` device, in a form that malloc can call at any time.
#pragma once

#include <cstddef>
#include <optional>

namespace forebay::preload::host {

// What libforebay_interposer_host.so does for libforebay_preload_host.so. All keep errno.
struct PoolCalls {
  // Starts the service, which may load plug-ins. `take` does so too.
  void (*start)();
  // Null if the request would break the limit. Empty if it is left to the underlying allocator,
  // which can promise more memory than the machine has free.
  std::optional<void*> (*take)(size_t bytes, size_t alignment);
  void (*give_back)(void* block);
  void (*trim)();
};

extern "C" [[gnu::visibility("default")]] const PoolCalls* forebay_host_pool_calls();

}  // namespace forebay::preload::host
