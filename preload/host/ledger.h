// Which pointers are Forebay's, and how large their blocks are.
//
// Every free asks, so the answer takes a few loads and no lock. At most one large block starts in
// any kLargeBytes of addresses, so each has an entry to itself in a table of two levels.
#pragma once

#include <sys/mman.h>

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>

namespace forebay::preload::host {

// Smaller requests are left to the underlying allocator, which caches them well.
inline constexpr size_t kLargeBytes = size_t{1} << 20;

class Ledger {
 public:
  // 0 unless a live block of Forebay's starts there.
  static size_t SizeOf(const void* pointer) {
    const Leaf* leaf = LeafSlot(pointer).load(std::memory_order_acquire);
    if (leaf == nullptr) return 0;
    const Entry& entry = (*leaf)[IndexInLeaf(pointer)];
    return entry.block.load(std::memory_order_relaxed) == pointer && pointer ? entry.bytes : 0;
  }

  // False if there is no memory for the entry.
  static bool Add(const void* block, size_t bytes) {
    if (LeafSlot(block) == nullptr && !Install(LeafSlot(block))) return false;
    EntryOf(block).bytes = bytes;
    EntryOf(block).block = block;
    return true;
  }

  static void Remove(const void* block) { EntryOf(block).block = nullptr; }

 private:
  static constexpr size_t kFanOut = size_t{1} << 14;  // for addresses of 48 bits

  struct Entry {
    std::atomic<const void*> block;
    size_t bytes;
  };
  using Leaf = std::array<Entry, kFanOut>;

  static size_t CellOf(const void* pointer) {
    return reinterpret_cast<uintptr_t>(pointer) / kLargeBytes;
  }
  static size_t IndexInLeaf(const void* pointer) { return CellOf(pointer) % kFanOut; }
  static std::atomic<Leaf*>& LeafSlot(const void* pointer) {
    return root[CellOf(pointer) / kFanOut % kFanOut];
  }
  static Entry& EntryOf(const void* block) { return (*LeafSlot(block))[IndexInLeaf(block)]; }

  // Leaves are never freed, so a reader needs no protection.
  static bool Install(std::atomic<Leaf*>& slot) {
    void* const fresh =
        mmap(nullptr, sizeof(Leaf), PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (fresh == MAP_FAILED) return false;
    Leaf* none = nullptr;
    if (!slot.compare_exchange_strong(none, static_cast<Leaf*>(fresh))) munmap(fresh, sizeof(Leaf));
    return true;
  }

  static inline constinit std::array<std::atomic<Leaf*>, kFanOut> root{};
};

}  // namespace forebay::preload::host
