// Named pools: scopes, the caller's functions, and communication.
#include <thread>

#include "tests/pools/fixture.h"

namespace forebay::test {
namespace {

using NamedPools = DeviceTest;

TEST_P(NamedPools, TheDevicesStatsAndTrimCoverThemAll) {
  Check(forebay_reset_peaks(DefaultPool().get()));
  const forebay_stats before = device().stats();
  const Pool kept = PagedPool("kept");
  const Buffer live(kept, 8 * kMiB);
  for (int round = 0; round < 3; ++round) {
    const Pool passing = PagedPool("passing");
    const Buffer freed(passing, 32 * kMiB);
  }
  const forebay_stats stats = device().stats();
  EXPECT_EQ(stats.live_bytes, before.live_bytes + (8 * kMiB));
  EXPECT_EQ(stats.allocations, before.allocations + 4);
  EXPECT_EQ(stats.peak_reserved_bytes, before.reserved_bytes + (40 * kMiB));
  EXPECT_GE(stats.peak_live_bytes, 40 * kMiB);
  EXPECT_LE(stats.peak_live_bytes, stats.peak_reserved_bytes);

  device().trim();
  const Pool other = PagedPool("other", "page_size=2MiB");
  const Pool third = PagedPool("third", "page_size=2MiB");
  for (const Pool* pool : {&other, &third}) const Buffer freed(*pool, 16 * kMiB);
  device().trim(20 * kMiB);
  EXPECT_EQ(device().stats().reserved_bytes, 20 * kMiB);
  device().trim();
  EXPECT_EQ(device().stats().reserved_bytes, 8 * kMiB);

  Check(forebay_reset_peaks(DefaultPool().get()));
  EXPECT_EQ(device().stats().peak_live_bytes, 8 * kMiB);
}

TEST_P(NamedPools, TheirPeaksAndTheDevicesRestartApart) {
  const Pool named = PagedPool("named");
  const auto use = [&](size_t bytes) { const Buffer freed(named, bytes); };
  use(32 * kMiB);
  Check(forebay_reset_peaks(DefaultPool().get()));
  const uint64_t others = device().stats().live_bytes;
  use(8 * kMiB);
  EXPECT_EQ(device().stats().peak_live_bytes, others + (8 * kMiB));
  EXPECT_EQ(named.stats().peak_live_bytes, 32 * kMiB);

  Check(forebay_reset_peaks(named.get()));
  use(2 * kMiB);
  EXPECT_EQ(device().stats().peak_live_bytes, others + (8 * kMiB));
  EXPECT_EQ(named.stats().peak_live_bytes, 2 * kMiB);
}

// The caller's side of a pool. It never touches the memory, so the CPU's serves on any device.
struct Owner {
  std::map<void*, size_t> allocated;
  std::map<void*, size_t> added;
  bool exhausted = false;
  int verdict = 0;

  static Owner& Of(void* context) { return *static_cast<Owner*>(context); }

  forebay_pool_spec Spec(const char* name, bool own_memory, bool communication) {
    forebay_pool_spec spec{};
    spec.name = name;
    spec.context = this;
    if (own_memory) {
      spec.allocate = [](void* context, size_t bytes) -> void* {
        if (Of(context).exhausted) return nullptr;
        return Of(context).allocated.emplace(std::malloc(bytes), bytes).first->first;
      };
      spec.deallocate = [](void* context, void* segment, size_t bytes) {
        EXPECT_FALSE(Of(context).added.contains(segment));
        EXPECT_EQ(Of(context).allocated.extract(segment).mapped(), bytes);
        std::free(segment);
      };
    }
    if (communication) {
      spec.communication = 1;
      spec.segment_added = [](void* context, void* segment, size_t bytes) {
        if (Of(context).verdict == 0) Of(context).added.emplace(segment, bytes);
        return Of(context).verdict;
      };
      spec.segment_removed = [](void* context, void* segment, size_t bytes) {
        EXPECT_EQ(Of(context).added.extract(segment).mapped(), bytes);
      };
    }
    return spec;
  }
};

bool IsInOneSegment(const Buffer& block, const std::map<void*, size_t>& segments) {
  const auto* first = static_cast<char*>(block.data());
  return std::ranges::any_of(segments, [&](const auto& segment) {
    return Overlap(first, 1, segment.first, segment.second) &&
           Overlap(first + block.size() - 1, 1, segment.first, segment.second);
  });
}

TEST_P(NamedPools, AScopeRedirectsTheDefaultPoolOfItsKindOnItsThread) {
  const Pool outer(device(), "outer");
  const Pool inner(device(), "inner");
  const Pool pinned(device(), FOREBAY_PINNED_MEMORY);
  const auto live = [&] {
    return std::vector{DefaultPool().stats().live_blocks, outer.stats().live_blocks,
                       inner.stats().live_blocks, pinned.stats().live_blocks};
  };
  std::vector<Buffer> blocks;
  {
    const ScopedPool in_outer(outer);
    blocks.emplace_back(DefaultPool(), 100);
    blocks.emplace_back(DefaultPool(), kMiB, std::align_val_t{4096});
    EXPECT_THAT(live(), ElementsAre(0, 2, 0, 0));
    {
      const ScopedPool in_inner(inner);
      blocks.emplace_back(DefaultPool(), 100);
      blocks.emplace_back(outer, 100);
      blocks.emplace_back(pinned, 100);
      EXPECT_THAT(live(), ElementsAre(0, 3, 1, 1));
      const ScopedPool back(DefaultPool());
      blocks.emplace_back(DefaultPool(), 100, std::align_val_t{16});
    }
    std::thread([&] { blocks.emplace_back(DefaultPool(), 100); }).join();
    EXPECT_THAT(live(), ElementsAre(2, 3, 1, 1));
  }
  blocks.emplace_back(DefaultPool(), 100);
  EXPECT_THAT(live(), ElementsAre(3, 3, 1, 1));
}

TEST_P(NamedPools, MisuseIsNamedAndChangesNothing) {
  const Pool pool(device(), "weights");
  EXPECT_FAILS(forebay_pool_pop(pool.get()), FOREBAY_INVALID_ARGUMENT, "pushed last");
  {
    const ScopedPool scope(pool);
    EXPECT_FAILS(forebay_pool_pop(DefaultPool().get()), FOREBAY_INVALID_ARGUMENT, "pushed last");
    EXPECT_FAILS(forebay_pool_destroy(pool.get()), FOREBAY_IN_USE, "not yet popped");
  }
  const Buffer block(pool, kMiB);
  Fill(block, 3);
  EXPECT_FAILS(forebay_pool_destroy(pool.get()), FOREBAY_IN_USE, "1 live blocks");
  EXPECT_THROW(pool.destroy(), Error);
  EXPECT_EQ(Read(block), 3);

  Owner owner;
  forebay_pool* made = nullptr;
  const auto create = [&](forebay_pool_spec spec) {
    return forebay_pool_create_from(device().get(), &spec, sizeof spec, &made);
  };
  forebay_pool_spec spec = owner.Spec("bad", true, false);
  spec.deallocate = nullptr;
  EXPECT_FAILS(create(spec), FOREBAY_INVALID_ARGUMENT, "both");
  spec = owner.Spec("bad", false, true);
  spec.options = "views=on";
  EXPECT_FAILS(create(spec), FOREBAY_BAD_OPTION, "segments stay whole");
  spec.options = "release_after_ms=5";
  EXPECT_FAILS(create(spec), FOREBAY_BAD_OPTION, "keeps its memory");
  spec.communication = 0;
  EXPECT_FAILS(create(spec), FOREBAY_INVALID_ARGUMENT, "hooks");
  EXPECT_FAILS(create({}), FOREBAY_INVALID_ARGUMENT, "`name`");
  EXPECT_EQ(made, nullptr);
}

// S21
TEST_P(NamedPools, IdleMemoryOfANamedPoolIsNotStranded) {
  LeaveRoom(128 * kMiB);
  const Pool weights = PagedPool("weights");
  std::vector<Buffer> kept;
  {
    const ScopedPool scope(weights);
    std::vector<Buffer> temporaries;
    for (int i = 0; i < 8; ++i) {
      temporaries.emplace_back(DefaultPool(), 12 * kMiB);
      Fill(kept.emplace_back(DefaultPool(), 2 * kMiB), i);
    }
  }
  EXPECT_GE(weights.stats().reserved_bytes, 112 * kMiB);
  const Buffer activations(DefaultPool(), 108 * kMiB);
  Fill(activations, 100);
  for (int i = 0; i < 8; ++i) EXPECT_EQ(Read(kept[i]), i);
}

TEST_P(NamedPools, TheDefaultPoolsCallbacksServeAScopeToo) {
  LeaveRoom(16 * kMiB);
  Buffer garbage(DefaultPool(), 16 * kMiB);
  const forebay_oom_callback collect = [](void* buffer, size_t /*bytes*/) {
    return std::exchange(*static_cast<Buffer*>(buffer), {}).size() > 0 ? 1 : 0;
  };
  Check(forebay_add_oom_callback(DefaultPool().get(), collect, &garbage));
  const Pool pool(device(), "scoped");
  const ScopedPool scope(pool);
  EXPECT_NO_THROW(Buffer(DefaultPool(), 16 * kMiB));
  Check(forebay_remove_oom_callback(DefaultPool().get(), collect, &garbage));
}

TEST_P(NamedPools, APoolCachesMemoryFromTheCallersFunctions) {
  Owner owner;
  {
    const Pool pool(device(), owner.Spec("theirs", true, false));
    const Pool copy = pool;  // NOLINT(performance-unnecessary-copy-initialization)
    for (int round = 0; round < 3; ++round) {
      for (const size_t bytes : {size_t{1}, 40 * kKiB, 2 * kMiB, 5 * kMiB}) {
        const Buffer block(pool, bytes);
        EXPECT_TRUE(IsInOneSegment(block, owner.allocated));
        EXPECT_EQ(reinterpret_cast<uintptr_t>(block.data()) % 64, 0U);
      }
    }
    EXPECT_LE(owner.allocated.size(), 3U);
    Check(forebay_validate(pool.get()));

    owner.exhausted = true;
    void* pointer = nullptr;
    EXPECT_FAILS(forebay_allocate(pool.get(), 64 * kMiB, nullptr, &pointer), FOREBAY_OUT_OF_MEMORY,
                 "`allocate` returned null");
    owner.exhausted = false;
    EXPECT_TRUE(IsInOneSegment(Buffer(pool, 64 * kMiB), owner.allocated));
    pool.destroy();
    EXPECT_THAT(owner.allocated, IsEmpty());
    EXPECT_EQ(copy.get(), nullptr);
  }
}

TEST_P(NamedPools, ACommunicationPoolKeepsWholeRegisteredSegments) {
  for (const bool own_memory : {false, true}) {
    Owner owner;
    LeaveRoom(64 * kMiB);
    {
      const Pool pool(device(), owner.Spec("nccl", own_memory, true));
      for (const size_t bytes : {size_t{100}, 6 * kMiB, 40 * kMiB}) {
        const Buffer block(pool, bytes);
        EXPECT_TRUE(IsInOneSegment(block, owner.added));
        if (!own_memory) Fill(block, 1);
      }
      const auto segments = owner.added;
      pool.trim();
      void* pointer = nullptr;
      EXPECT_FAILS(forebay_allocate(DefaultPool().get(), 32 * kMiB, nullptr, &pointer),
                   FOREBAY_OUT_OF_MEMORY, "communication");
      EXPECT_FAILS(forebay_allocate(pool.get(), 46 * kMiB, nullptr, &pointer),
                   FOREBAY_OUT_OF_MEMORY, "");
      EXPECT_FAILS(forebay_pool_sleep(pool.get(), FOREBAY_KEEP_CONTENTS), FOREBAY_UNIMPLEMENTED,
                   "cannot sleep");
      EXPECT_EQ(owner.added, segments);
      EXPECT_EQ(pool.stats().views_made, 0U);
    }
    EXPECT_THAT(owner.added, IsEmpty());
    EXPECT_THAT(owner.allocated, IsEmpty());
  }
}

TEST_P(NamedPools, AHookThatRefusesASegmentFailsTheAllocation) {
  Owner owner;
  const Pool pool(device(), owner.Spec("nccl", false, true));
  owner.verdict = 5;
  void* pointer = nullptr;
  EXPECT_FAILS(forebay_allocate(pool.get(), kMiB, nullptr, &pointer), FOREBAY_REFUSED,
               "returned 5");
  EXPECT_EQ(pool.stats().reserved_bytes, 0U);
  owner.verdict = 0;
  EXPECT_TRUE(IsInOneSegment(Buffer(pool, kMiB), owner.added));
}

FOREBAY_RUN_ON(NamedPools, "sim", "host", "cuda");

using NamedPoolsOnAFullDevice = DeviceTest;

TEST_P(NamedPoolsOnAFullDevice, TheCallersFunctionsMayHaveMemoryThatTheDeviceCountsAsTaken) {
  forebay_device_info info;
  Check(forebay_get_device_info(device().get(), &info, sizeof info));
  const Buffer all(DefaultPool(), info.free_bytes);
  Owner owner;
  const Pool pool(device(), owner.Spec("theirs", true, false));
  EXPECT_TRUE(IsInOneSegment(Buffer(pool, 8 * kMiB), owner.allocated));
}

FOREBAY_RUN_ON(NamedPoolsOnAFullDevice, "sim");

}  // namespace
}  // namespace forebay::test
