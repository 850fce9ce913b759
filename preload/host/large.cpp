#include "preload/host/large.h"

#include <algorithm>
#include <cerrno>
#include <optional>

#include "preload/host/bytes.h"
#include "preload/host/ledger.h"
#include "preload/host/loader.h"
#include "preload/host/underlying.h"

namespace forebay::preload::host {
namespace {

Bytes BytesAt(void* block, size_t bytes) { return {static_cast<std::byte*>(block), bytes}; }

// As PoolCalls::take, with the block in the ledger.
std::optional<void*> Serve(size_t bytes, size_t alignment = alignof(std::max_align_t)) {
  const PoolCalls* pool = LoadPool();
  if (pool == nullptr) return std::nullopt;
  const std::optional<void*> block = pool->take(bytes, alignment);
  if (block.value_or(nullptr) == nullptr) return block;
  if (!Ledger::Add(*block, bytes)) {
    pool->give_back(*block);
    return nullptr;
  }
  if (bytes >= kSparseBytes) UseHugePages(BytesAt(*block, bytes), false);
  return block;
}

void* OrNoMemory(void* block) {
  if (block == nullptr) errno = ENOMEM;
  return block;
}

// Each move makes room for half as much again, so all the copying is linear in the final size.
void* Grow(void* block, size_t capacity, size_t bytes) {
  const size_t roomy = capacity + capacity / 2;
  void* grown = roomy > bytes ? Serve(roomy).value_or(nullptr) : nullptr;
  if (grown == nullptr) grown = AllocateLarge(bytes);
  if (grown == nullptr) return nullptr;
  Copy(grown, block, capacity);
  FreeLarge(block);
  return grown;
}

// It never fails: the block that it has will do.
void* Shrink(void* block, size_t capacity, size_t bytes) {
  if (bytes > capacity / 2) return block;
  void* const shrunk =
      bytes < kLargeBytes ? Underlying::Get().malloc(bytes) : Serve(bytes).value_or(nullptr);
  if (shrunk == nullptr) return block;
  Copy(shrunk, block, bytes);
  FreeLarge(block);
  return shrunk;
}

// A block that was left to the underlying allocator when it was large already stays there, unless
// it grows.
void* Adopt(void* block, size_t bytes) {
  const Underlying& underlying = Underlying::Get();
  const size_t capacity = underlying.usable_size(block);
  const std::optional<void*> adopted = bytes > capacity ? Serve(bytes) : std::nullopt;
  if (!adopted) return underlying.realloc(block, bytes);
  if (*adopted != nullptr) {
    Copy(*adopted, block, capacity);
    underlying.free(block);
  }
  return OrNoMemory(*adopted);
}

}  // namespace

void* AllocateLarge(size_t bytes, size_t alignment) {
  const std::optional<void*> block = Serve(bytes, alignment);
  return OrNoMemory(block ? *block : Underlying::Get().memalign(alignment, bytes));
}

void* AllocateLargeZeroed(size_t bytes) {
  const std::optional<void*> block = Serve(bytes);
  if (!block) return Underlying::Get().calloc(1, bytes);
  if (*block != nullptr) Clear(BytesAt(*block, bytes));
  return OrNoMemory(*block);
}

void FreeLarge(void* block) {
  const size_t bytes = Ledger::SizeOf(block);
  if (bytes >= kSparseBytes) UseHugePages(BytesAt(block, bytes), true);
  Ledger::Remove(block);
  LoadedPool()->give_back(block);
  Underlying::NoteLargeFree();
}

void* ReallocateLarge(void* block, size_t bytes) {
  const size_t capacity = Ledger::SizeOf(block);
  if (capacity == 0) return Adopt(block, bytes);
  return bytes > capacity ? Grow(block, capacity, bytes) : Shrink(block, capacity, bytes);
}

}  // namespace forebay::preload::host
