// Clears and copies large blocks without making their unused pages resident. All keep errno.
#pragma once

#include <cstddef>
#include <span>

namespace forebay::preload::host {

using Bytes = std::span<std::byte>;

// A block of this size may be a reservation that is used only here and there.
inline constexpr size_t kSparseBytes = size_t{1} << 30;

// With huge pages, each byte that is touched makes 2 MiB resident.
void UseHugePages(Bytes block, bool huge);

// The block must be private, anonymous memory, of a page or more.
void Clear(Bytes block);

// The same holds for `to`, if `bytes` is kSparseBytes or more.
void Copy(void* to, const void* from, size_t bytes);

}  // namespace forebay::preload::host
