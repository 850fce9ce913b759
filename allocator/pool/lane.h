// A lane is one stream's part of a pool.
//
// Every hole belongs to a lane, and the only work that may still be using it is work that the
// lane's timeline accounts for. So a stream reuses its own holes with no driver call, and asks one
// timeline about any other.
#pragma once

#include <array>
#include <atomic>
#include <memory>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "allocator/fit/holes.h"
#include "allocator/order/timeline.h"
#include "allocator/pool/slab.h"

namespace forebay {

class Pool;

// Small blocks grow in memory of their own, so that a long-lived one does not split a large hole.
// It is a preference: at the limit, any request may use either zone.
enum Zone : uint8_t { kSmallZone, kLargeZone };
inline constexpr std::array kZones = {kSmallZone, kLargeZone};

// The holes of one lane in one zone.
struct Heap : Holes {
  Pool* pool = nullptr;
  Lane* lane = nullptr;
  Zone zone = kSmallZone;
};

inline Heap& HeapOf(const Block& block) { return *static_cast<Heap*>(block.holes); }

// Under the pool's lock, except where noted.
struct alignas(64) Lane {
  // What `handle` is while the stream is not registered. No stream has this handle.
  static constexpr Address kBare = ~Address{0};

  Lane(Pool* owner, Events& events);

  bool Is(Stream stream) const {
    return handle.load(std::memory_order_acquire) == ToAddress(stream);
  }
  bool is_bare() const { return handle.load(std::memory_order_relaxed) == kBare; }
  LiveStream live_stream() const { return is_bare() ? LiveStream() : ToPointer(handle); }

  std::atomic<Address> handle{kBare};  // also read with no lock
  Pool* const pool;
  SlabCache slabs;  // has its own lock, which is taken after the pool's
  uint64_t stream_id = 0;
  uint64_t block_allocations = 0;
  uint64_t block_frees = 0;
  size_t references = 0;  // from other lanes' shared blocks, and from parked ones
  Timeline timeline;
  std::array<Heap, kZones.size()> heaps;
};

// A pool's lanes, and which stream each stands for. Lanes are reused, never destroyed.
class Lanes {
 public:
  // A lone stream logs its frees only if `always_log`, for somebody who wants to release memory
  // under it without waiting.
  Lanes(Pool* pool, Device& device, Events& events, bool always_log);

  // The lane of a registered stream, with no lock. Null if it must be looked up with Find.
  Lane* FindQuickly(Stream stream) const {
    Lane* lane = recent_[RecentIndex(stream)].load(std::memory_order_acquire);
    return lane != nullptr && lane->Is(stream) ? lane : nullptr;
  }

  // Asks the driver about a bare handle, which fails if it is capturing.
  absl::StatusOr<Lane*> Find(Stream stream);

  void Register(Stream stream, uint64_t id);
  void Unregister(Stream stream);

  // Makes FindQuickly fail from now on. It needs no lock.
  void ForgetRecent();

  // The lane that has allocated the most blocks.
  const Lane& Busiest() const;

  size_t size() const { return lanes_.size(); }
  // In order of first use, so that placement does not depend on host addresses.
  auto begin() const { return lanes_.begin(); }
  auto end() const { return lanes_.end(); }

 private:
  static constexpr int kRecentBits = 8;

  static size_t RecentIndex(Stream stream) {
    return (static_cast<uint32_t>(ToAddress(stream)) * 0x9E3779B1U) >> (32 - kRecentBits);
  }

  Lane* LaneFor(uint64_t id);
  Lane* FindUnused();

  std::array<std::atomic<Lane*>, 1 << kRecentBits> recent_{};
  Pool* pool_;
  Device& device_;
  Events& events_;
  bool always_log_;
  std::vector<std::unique_ptr<Lane>> lanes_;
  absl::flat_hash_map<uint64_t, Lane*> by_id_;  // a handle may be reused, an id never
  absl::flat_hash_map<Stream, uint64_t> registered_;
};

}  // namespace forebay
