// A graph's pool or a MemPool, as named pools of Forebay's, which are called its parts.
//
// Most have one part. Requests get different parts where their memory must be kept apart: by the
// pool whose scope they are in, so that it sleeps with that pool; by whether plain allocations are
// wanted; and by size, if segments may not be split.
//
// What a program may notice of a MemPool:
//
// - With `no_split`, a segment is reused only for requests that round to its size.
// - Blocks that it gives during a capture are not shared between graphs, unless it is their `pool`.
// - With `use_on_oom`, its idle memory goes back to the device when another pool is short. So that
//   pool's request never gets one of this pool's addresses, as it would in PyTorch.
// - Its own allocator is told the request's stream, and may call PyTorch. Idle segments go back to
//   it when a request outgrows them, unless it has `no_split`, and before the pool's request fails.
//   That stops once the program has listed them with `pool.snapshot()`.
// - A scope's pool cannot be closed while the parts that sleep with it are asleep.
#pragma once

#include <algorithm>
#include <atomic>
#include <map>
#include <mutex>
#include <optional>
#include <utility>
#include <vector>

#include "gpus.h"
#include "segment_source.h"

namespace forebay::shim {

class PrivatePool {
 public:
  using Source = SegmentSource::Allocator;

  // `source`, unless null, is the MemPool's own allocator.
  PrivatePool(DeviceIndex device, MempoolId_t id, Source source, History& history,
              LiveBlocks& live_blocks)
      : device_(device), id_(std::move(id)), live_blocks_(live_blocks) {
    if (source != nullptr) source_.emplace(device, id_, std::move(source), history);
  }

  DeviceIndex device() const { return device_; }
  MempoolId_t id() const { return id_; }
  SegmentSource* source() { return source_ ? &*source_ : nullptr; }

  // PyTorch says these after it has made the pool, and before it uses it.
  void ForbidSplitting() { no_split_ = true; }
  void UseOnOom() { use_on_oom_ = true; }
  // The program has listed the segments, as it does to register them with NCCL, or to unmap them
  // for a sleep. From then on it relies on each until the pool is released.
  void NoteListed() { is_listed_ = true; }

  // Sets the block's address. Without splitting, it asks for a whole segment.
  forebay_status Allocate(const Gpu& gpu, Block& block, Scopes scopes) {
    if (no_split_) block.asked = RoundUp(block.asked, kPage);
    forebay_pool* const part = PartFor(gpu, no_split_ ? block.asked : 0, scopes);
    const auto request = [&] { return AllocateFrom(part, block); };
    const Requester requester(this);
    if (!source_) return request();
    // With no splitting, no larger segment could stand in for one that has been outgrown.
    const forebay_status status = source_->Serve(block.stream, request, [&](size_t below) {
      return (!no_split_ || below == SIZE_MAX) && GiveBackIdle(below);
    });
    source_->Flush();
    return status;
  }

  // The part to announce a capture with. Until EndCapture, it also serves threads in no scope.
  forebay_pool* BeginCapture(const Gpu& gpu) {
    capture_parent_ = nullptr;
    SharePartIfShort(gpu);
    forebay_pool* const part = PartFor(gpu, 0);
    capture_parent_ = gpu.ScopedPool();
    return part;
  }
  void EndCapture() { capture_parent_ = nullptr; }

  // The graph trees of torch.compile need one part, which they checkpoint. All compiled functions
  // on a GPU share it, so it belongs to no scope. Null if the pool cannot have just one.
  forebay_pool* UseOnePart(const Gpu& gpu) {
    if (no_split_) return nullptr;
    {
      const std::lock_guard lock(mutex_);
      const auto is_used = [](auto& entry) { return StatsOf(entry.second.pool).allocations > 0; };
      const auto used = std::ranges::find_if(parts_, is_used);
      if (!only_key_)
        only_key_ = used != parts_.end() ? used->first : Key{.is_plain = gpu.wants_plain()};
    }
    return PartFor(gpu, 0);
  }

  std::vector<forebay_pool*> Parts() {
    std::vector<forebay_pool*> parts;
    const std::lock_guard lock(mutex_);
    parts.reserve(parts_.size());
    for (const auto& [key, part] : parts_) parts.push_back(part.pool);
    return parts;
  }

  uint64_t ReservedBytes() {
    uint64_t bytes = 0;
    const std::lock_guard lock(mutex_);
    for (const auto& [key, part] : parts_) bytes += StatsOf(part.pool).reserved_bytes;
    return bytes;
  }

  // For a request of this thread's that is about to fail. Says whether any memory went back.
  bool Relieve() {
    const bool is_asked = Requester::pool == this;
    if (source_) return (is_asked || use_on_oom_) && GiveBackIdle(SIZE_MAX);
    // To the program the parts are one pool, so one's idle memory must serve another.
    return is_asked && !use_on_oom_ && Parts().size() > 1 && GiveBackIdle(SIZE_MAX);
  }

  void Release() {
    const std::lock_guard lock(mutex_);
    if (source_) return;  // it must give back nothing but in TryDestroy
    for (auto& [key, part] : parts_) part.LetGo();
  }

  // Gives back what it can, and says whether that was everything. Flush the source afterwards.
  bool TryDestroy() noexcept {
    const std::lock_guard lock(mutex_);
    for (auto& [key, part] : std::exchange(parts_, {})) {
      part.LetGo();
      if (forebay_pool_destroy(part.pool) == FOREBAY_OK) continue;
      forebay_trim(part.pool, 0);  // or else at the next sweep
      if (source_) part.Hold();
      parts_[key] = part;
    }
    return parts_.empty();
  }

 private:
  struct Key {
    forebay_pool* parent = nullptr;
    bool is_plain = false;
    size_t segment_bytes = 0;  // 0 for any

    auto operator<=>(const Key&) const = default;
  };

  // Names the pool that this thread's request is for.
  struct Requester {
    explicit Requester(PrivatePool* asked) : outer(std::exchange(pool, asked)) {}
    Requester(const Requester&) = delete;
    Requester& operator=(const Requester&) = delete;
    ~Requester() { pool = outer; }

    static inline thread_local PrivatePool* pool = nullptr;
    PrivatePool* const outer;
  };

  // A pool gives nothing back while it has a checkpoint.
  struct Part {
    void Hold() { WarnUnless(forebay_checkpoint_create(pool, &checkpoint)); }
    void LetGo() { forebay_checkpoint_destroy(std::exchange(checkpoint, nullptr)); }

    forebay_pool* pool = nullptr;
    forebay_checkpoint* checkpoint = nullptr;
    uint64_t frees_when_searched = 0;
  };

  // Only pages can sleep, so a pool that must have whole segments follows no scope.
  Key KeyFor(const Gpu& gpu, size_t segment_bytes, Scopes scopes) const {
    if (source_ || no_split_) return {.is_plain = true, .segment_bytes = segment_bytes};
    forebay_pool* parent = gpu.ScopedPool();
    if (parent == nullptr && scopes == Scopes::kFollowed) parent = capture_parent_;
    return {.parent = parent, .is_plain = parent == nullptr && gpu.wants_plain()};
  }

  forebay_pool* PartFor(const Gpu& gpu, size_t segment_bytes, Scopes scopes = Scopes::kFollowed) {
    const std::lock_guard lock(mutex_);
    Key key = only_key_ ? *only_key_ : KeyFor(gpu, segment_bytes, scopes);
    if (const auto shared = shared_keys_.find(key); shared != shared_keys_.end())
      key = shared->second;
    if (const auto found = parts_.find(key); found != parts_.end()) return found->second.pool;
    const std::string name = c10::str("torch (", id_.first, ", ", id_.second, ")");
    forebay_pool_spec spec{};
    spec.name = name.c_str();
    spec.beside_graphs = 1;  // graph trees warm up in their graphs' pool
    // What is in no scope sleeps with the default pool, if it can sleep at all.
    spec.parent = key.parent != nullptr || key.is_plain ? key.parent : gpu.pool();
    if (key.is_plain) spec.options = "backing=chunks";
    if (source_) source_->Describe(spec);
    Part part;
    Check(forebay_pool_create_from(gpu.device(), &spec, sizeof spec, &part.pool));
    // As in PyTorch, a shortage elsewhere takes nothing from it. And a source can be called only
    // from here.
    if (!use_on_oom_ || source_) part.Hold();
    return (parts_[key] = part).pool;
  }

  // Graphs share a pool so as to share their scratch memory, which is often gigabytes. Where the
  // GPU has no room for a second copy, the job matters more than that each sleeps with its own
  // scope.
  void SharePartIfShort(const Gpu& gpu) {
    std::unique_lock lock(mutex_);
    const Key key = KeyFor(gpu, 0, Scopes::kFollowed);
    if (only_key_ || no_split_ || parts_.contains(key) || shared_keys_.contains(key)) return;
    const auto too_large = std::ranges::find_if(parts_, [&](const auto& entry) {
      return StatsOf(entry.second.pool).reserved_bytes > gpu.room();
    });
    if (too_large == parts_.end()) return;
    shared_keys_[key] = too_large->first;
    lock.unlock();
    TORCH_WARN(
        "The GPU has no room to keep this graph's memory apart from that of the earlier graphs in "
        "its pool. So it sleeps when they do, and has their kind of segments.");
  }

  // With a `below` other than SIZE_MAX, only the segments that hold no block and are smaller. Each
  // is then replaced by a larger one, so a loop that repeats soon stops doing this.
  bool GiveBackIdle(size_t below) {
    const bool is_offered = use_on_oom_ && below == SIZE_MAX;
    if (is_listed_ && !is_offered) return false;
    bool any = false;
    std::unique_lock lock(mutex_);
    for (auto& [key, part] : parts_) {
      const uint64_t before = StatsOf(part.pool).reserved_bytes;
      const uint64_t idle = below == SIZE_MAX ? before : IdleBytesOf(part, below);
      if (idle == 0) continue;
      part.LetGo();
      forebay_trim(part.pool, before - idle);  // the smallest go first, and none during a capture
      part.Hold();
      any |= StatsOf(part.pool).reserved_bytes < before;
    }
    lock.unlock();
    if (source_) source_->Flush();
    return any;
  }

  // It visits every block, which a model that is loading must not do for each new segment.
  uint64_t IdleBytesOf(Part& part, size_t below) {
    const forebay_stats stats = StatsOf(part.pool);
    const uint64_t frees = stats.allocations - stats.live_blocks;
    if (std::exchange(part.frees_when_searched, frees) == frees) return 0;
    const std::vector<Block> blocks = live_blocks_.List(device_, id_);
    uint64_t idle = 0;
    for (const forebay_segment& segment : SegmentsOf(part.pool)) {
      if (segment.bytes < below && BlocksIn(segment, blocks).empty()) idle += segment.bytes;
    }
    return idle;
  }

  const DeviceIndex device_;
  const MempoolId_t id_;
  LiveBlocks& live_blocks_;
  std::optional<SegmentSource> source_;
  bool no_split_ = false;
  bool use_on_oom_ = false;
  std::atomic<bool> is_listed_{false};
  std::atomic<forebay_pool*> capture_parent_{nullptr};

  std::mutex mutex_;
  std::map<Key, Part> parts_;
  std::map<Key, Key> shared_keys_;  // those that are served by the part of another
  std::optional<Key> only_key_;
};

}  // namespace forebay::shim
