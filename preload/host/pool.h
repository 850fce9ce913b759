// The default pool of the `host` device, in a form that malloc can call at any time.
#pragma once

#include <cstddef>
#include <optional>

namespace forebay::preload::host {

// Null if the request would break the limit. Empty if it is left to the underlying allocator, which
// can promise more memory than the machine has free. Both functions keep errno.
std::optional<void*> TakeFromPool(size_t bytes, size_t alignment);

void ReturnToPool(void* block);

}  // namespace forebay::preload::host
