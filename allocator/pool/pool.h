// A pool is cached memory of one kind, on one device. This class only composes the parts that do
// the work, and takes the lock for them. docs/design.md shows the layers, and defines their terms.
//
//   an allocation   fast_path::TryAllocateBlock, or else AllocationPath, and on a miss SlowPath
//   a free          fast_path::TryFreeBlock, or else FreePath
//
// Two things are chosen when the pool is made, and never asked about again: the ReuseRule, and the
// Backing with the remedies that go with it.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "allocator/cache/fast_path.h"
#include "allocator/pool/allocation_path.h"
#include "allocator/pool/checkpoints.h"
#include "allocator/pool/overflow_tally.h"
#include "allocator/pool/statistics.h"
#include "allocator/pool/uncached_memory.h"
#include "allocator/remedies/giver.h"

namespace forebay {

class Mover;

struct PoolConfig {
  const forebay_pool_spec& spec;
  Settings settings;  // from Upstream::Resolve
  MemoryInfo memory;  // the device as it is now
  SegmentWatcher* watcher = nullptr;
  bool has_fast_path = true;  // which would pass by any decorator
  void* owner = nullptr;      // see Arena
};

// Thread-safe.
class Pool final : public Resource {
 public:
  // Makes no driver call.
  Pool(PoolConfig config, Captures& captures, DeviceBudget& device_budget);
  Pool(const Pool&) = delete;
  Pool& operator=(const Pool&) = delete;
  // Waits for the device, and gives everything back.
  ~Pool() override;

  const std::string& name() const { return name_; }
  const Settings& settings() const { return settings_; }
  const SizeClasses& sizes() const { return sizes_; }
  Captures& captures() const { return captures_; }
  Upstream& upstream() { return upstream_; }
  const Budget& budget() const { return budget_; }
  Location place() const { return driver_.place(); }

  // ---- The fast path. Each changes nothing, and returns null or 0, unless the case is common.

  Lane* FindOpenLane(Stream stream) const { return open_lanes_.Find(stream); }
  [[gnu::always_inline]] Address TryAllocateBlock(Lane& lane, size_t bytes, size_t alignment,
                                                  Tag tag) {
    if (!sizes_.IsCached(bytes) || !arena_.lock.try_lock()) return 0;
    const LockGuard lock(arena_.lock, std::adopt_lock);
    return fast_path::TryAllocateBlock(sizes_, arena_, free_space_, lane, bytes, alignment, tag);
  }

  // ---- Resource.

  absl::StatusOr<Address> Allocate(const Request& request) override;
  absl::StatusOr<bool> Free(Address address, LiveStream stream) override;
  absl::StatusOr<bool> RecordStream(Address address, Stream stream) override;
  absl::StatusOr<bool> RecordDevice(Address address,
                                    const std::shared_ptr<Captures>& device) override;
  absl::StatusOr<std::optional<SharedBlock>> Export(Address address) override;
  bool Covers(Address address) override { return Inspect(&Inventory::Covers, address); }
  std::optional<forebay_block> FindLive(Address address) override {
    return Inspect(&Inventory::FindLive, address);
  }
  std::vector<forebay_block> LiveBlocks() override { return Inspect(&Inventory::LiveBlocks); }
  absl::Status Trim(size_t target) override;
  bool ReleaseWithheld() override { return false; }
  absl::Status Sleep(forebay_sleep_mode mode) override;
  absl::Status Move(Location place) override;
  absl::Status Rebalance() override;
  absl::StatusOr<std::unique_ptr<Checkpoint>> SaveCheckpoint() override;
  void CloseFastPath() override;
  absl::StatusOr<bool> Retire() override;
  void Reset(Tag kept) override;
  void BeforeFork() override;
  void AfterFork(bool in_child) override;

  // ---- Streams and devices; see Lanes.

  void RegisterStream(Stream stream, uint64_t id);
  // A stream that has broken its promise is not `usable`, even for a last event.
  void UnregisterStream(Stream stream, bool usable);
  void ForgetWorkOf(const Captures& device);
  absl::Status WaitForDevices();
  bool WaitForUsers(Address address, LiveStream stream);  // see FreePath

  // ---- Memory.

  void ReleaseIdle();  // see Trimmer
  size_t Offer();      // see Giver
  Gift Give(size_t bytes);
  absl::Status Wake();
  void NoteNewLimit();
  // See PageHandover. A pool of chunks surrenders nothing, and must not be asked to adopt.
  std::vector<Physical> Surrender(size_t wanted, size_t most);
  absl::Status Adopt(std::span<const Physical> pages, const Request& request);
  absl::StatusOr<Range> AllocateUncached(Shape shape);  // see UncachedMemory
  void FreeUncached(Range memory);
  // Makes holes of the slabs that have no live block.
  void DissolveEmptySlabs();
  // FreeSpace::VisitHoles, under the lock, so that nobody is given that memory meanwhile. It may be
  // called from within malloc, so it answers false instead of waiting.
  bool TryVisitHoles(Range range, absl::FunctionRef<void(Range, Zone)> visit);

  // ---- Graph capture; see GraphOrdered.

  // Before any capture is announced: learns what cannot be learnt during it.
  void PrepareForCapture();
  absl::Status Announce(uint64_t announcement);
  void Conclude(const std::shared_ptr<Capture>& unseen);
  // The mapped pages around an address, live or free. Both answer nothing unless it is a graph
  // pool, whose pages stay where they are. An export keeps them there for as long as they are
  // imported.
  std::optional<Range> FindGraphRun(Address address);
  struct SharedRun {
    Address begin;
    SharedBlock shared;
  };
  std::optional<SharedRun> ExportGraphRun(Range within);

  // ---- Inspection.

  // Asks the Inventory, under the lock.
  template <class Result, class... Args>
  Result Inspect(Result (Inventory::*query)(Args...) const, Args... args) {
    const PoolGuard guard(arena_.lock);
    return (inventory_.*query)(args...);
  }
  template <class Result>
  Result Inspect(Result (Statistics::*query)() const) {
    const PoolGuard guard(arena_.lock);
    return (statistics_.*query)();
  }
  // It heals first, so that a program that has waited for its work sees the overflow gone.
  forebay_stats Stats();
  std::vector<OverflowTally::Share> OverflowByTag();
  // How often a miss has found neither a hole nor room to grow. The count is atomic.
  uint64_t shortages() const ABSL_NO_THREAD_SAFETY_ANALYSIS { return room_.shortages(); }
  struct Condition {
    bool is_asleep;
    bool is_graph_pool;
    bool has_checkpoints;
    bool has_importers;
    size_t idle_bytes;                             // what a trim could give back, at the most
    std::vector<std::shared_ptr<Capture>> graphs;  // that keep free memory of the pool
  };
  Condition DescribeCondition();
  // All of a Shortage but the holders, and what lies outside the pool.
  Shortage DescribeShortage(const Request& request);
  // By how much it must grow for a request.
  struct GrowthRange {
    size_t least;   // if all its free memory helps
    size_t likely;  // if the pages do that are free for the request's stream now
    size_t most;
  };
  GrowthRange GrowthFor(const Request& request);
  bool OutlastsReset(Tag tag, size_t bytes, Tag kept) const;
  void ResetPeaks(bool of_tags_too);
  absl::Status Validate();

  // ---- For a device that does not survive a fork, in the child.

  // The fast path declines from now on, and all other calls must be refused before they get here. A
  // thread that no longer exists may hold the lock, with the pool half changed.
  void Abandon();
  bool abandoned() const { return abandoned_; }

 private:
  class CallGuard;
  class SavedCheckpoint;
  struct PagedParts;

  absl::Status RequireAwake() const ABSL_EXCLUSIVE_LOCKS_REQUIRED(arena_.lock);
  absl::StatusOr<Lane*> Admit(const Request& request) ABSL_EXCLUSIVE_LOCKS_REQUIRED(arena_.lock);
  absl::Status WithMover(absl::FunctionRef<absl::Status(Mover&, PoolGuard&)> move);
  std::optional<Range> FindGraphRun(PoolGuard& guard, Address address)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(arena_.lock);
  void NoteOverflowChange() ABSL_EXCLUSIVE_LOCKS_REQUIRED(arena_.lock);
  bool HasImporters() const ABSL_EXCLUSIVE_LOCKS_REQUIRED(arena_.lock) {
    return exports_.AnyImported() || deferred_.AnyImported();
  }
  SlowPath ChooseRemedies() ABSL_NO_THREAD_SAFETY_ANALYSIS;  // for the constructor

  // These never change, or are thread-safe by themselves.
  const SizeClasses sizes_;
  OpenLanes open_lanes_;
  const std::string name_;
  const Settings settings_;
  const bool has_fast_path_;
  bool abandoned_ = false;
  Captures& captures_;
  Upstream upstream_;
  Budget budget_;
  MemoryDriver driver_;
  Mutex sleep_mutex_;  // keeps sleeps, wakes and moves apart; taken before the other locks
  Arena arena_;

  // Each part is handed only parts that come before it.
  DriverCounters counters_ ABSL_GUARDED_BY(arena_.lock);
  Events events_ ABSL_GUARDED_BY(arena_.lock);
  const std::unique_ptr<ReuseRule> rule_ ABSL_PT_GUARDED_BY(arena_.lock);
  Lanes lanes_ ABSL_GUARDED_BY(arena_.lock);
  CoarsePages coarse_ ABSL_GUARDED_BY(arena_.lock);
  const std::unique_ptr<Backing> backing_ ABSL_PT_GUARDED_BY(arena_.lock);
  Chunks direct_chunks_ ABSL_GUARDED_BY(arena_.lock);

  Retention retention_ ABSL_GUARDED_BY(arena_.lock);
  Accounts accounts_ ABSL_GUARDED_BY(arena_.lock);
  FreeSpace free_space_ ABSL_GUARDED_BY(arena_.lock);
  Slabs slabs_ ABSL_GUARDED_BY(arena_.lock);

  BlockUsers users_ ABSL_GUARDED_BY(arena_.lock);
  Exports exports_ ABSL_GUARDED_BY(arena_.lock);
  DeferredFrees deferred_ ABSL_GUARDED_BY(arena_.lock);
  Recycler recycler_ ABSL_GUARDED_BY(arena_.lock);
  FreePath free_path_ ABSL_GUARDED_BY(arena_.lock);
  BackgroundWait background_wait_ ABSL_GUARDED_BY(arena_.lock);

  Room room_ ABSL_GUARDED_BY(arena_.lock);
  Healer healer_ ABSL_GUARDED_BY(arena_.lock);
  Trimmer trimmer_ ABSL_GUARDED_BY(arena_.lock);
  Giver giver_ ABSL_GUARDED_BY(arena_.lock);
  CacheSearch cache_search_ ABSL_GUARDED_BY(arena_.lock);
  Waits waits_ ABSL_GUARDED_BY(arena_.lock);
  ChunkGrower direct_grower_ ABSL_GUARDED_BY(arena_.lock);
  std::unique_ptr<PagedParts> paged_ ABSL_PT_GUARDED_BY(arena_.lock);  // or else the next
  std::optional<ChunkGrower> chunk_grower_ ABSL_GUARDED_BY(arena_.lock);
  const SlowPath slow_path_;
  const SlowPath direct_slow_path_;
  AllocationPath allocation_path_ ABSL_GUARDED_BY(arena_.lock);

  UncachedMemory uncached_ ABSL_GUARDED_BY(arena_.lock);
  Inventory inventory_ ABSL_GUARDED_BY(arena_.lock);
  Statistics statistics_ ABSL_GUARDED_BY(arena_.lock);
  Checkpoints checkpoints_ ABSL_GUARDED_BY(arena_.lock);
};

}  // namespace forebay
