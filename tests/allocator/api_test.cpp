// Arguments, counters, tags, callbacks and pools.
#include <cstdlib>
#include <random>
#include <thread>

#include "tests/allocator/rig.h"

namespace forebay::test {
namespace {

using ::testing::ElementsAre;
using ::testing::Pair;

void* Offset(void* block, size_t bytes) { return ToPointer(ToAddress(block) + bytes); }

// A slot, a small block and a large one.
constexpr std::array kSizes = {size_t{1000}, 100 * kKiB, 10 * kMiB};

class EveryLayout : public ::testing::TestWithParam<const char*> {
 protected:
  Rig rig{kUnlimited, GetParam()};
};
INSTANTIATE_TEST_SUITE_P(, EveryLayout, kEveryLayout, NameOfOptions);

TEST_P(EveryLayout, ADoubleFreeIsNamedAndChangesNothing) {
  for (const size_t size : kSizes) {
    void* block = rig.Allocate(size);
    rig.Allocate(size);
    rig.Free(block);
    const size_t live = rig.stats().live_bytes;
    EXPECT_FAILS(forebay_free(block), FOREBAY_DOUBLE_FREE, "already freed");
    EXPECT_FAILS(forebay_free_on(block, nullptr), FOREBAY_DOUBLE_FREE, "already freed");
    EXPECT_FAILS(forebay_record_stream(block, nullptr), FOREBAY_DOUBLE_FREE, "already freed");
    EXPECT_EQ(rig.stats().live_bytes, live);
    EXPECT_NE(rig.Allocate(size), rig.Allocate(size));
  }
}

TEST_P(EveryLayout, ADoubleFreeOfABlockThatWaitsForAnotherStreamIsNamed) {
  Stream other = rig.NewStream();
  for (const size_t size : kSizes) {
    void* block = rig.Allocate(size);
    rig.Use(block, other);
    rig.Free(block);
    EXPECT_FAILS(forebay_free(block), FOREBAY_DOUBLE_FREE, "already freed");
  }
}

TEST_P(EveryLayout, AnInteriorPointerIsNamedAndTheBlockStaysLive) {
  for (const size_t size : kSizes) {
    void* block = rig.Allocate(size);
    for (const size_t offset : {size_t{1}, size_t{256}, size - 1}) {
      EXPECT_FAILS(forebay_free(Offset(block, offset)), FOREBAY_INTERIOR_POINTER,
                   std::to_string(offset) + " bytes into");
    }
    rig.Free(block);
  }
}

TEST_P(EveryLayout, AForeignPointerIsNamed) {
  int local = 0;
  EXPECT_FAILS(forebay_free(&local), FOREBAY_FOREIGN_POINTER, "not in memory that Forebay holds");
  for (const size_t size : kSizes) {
    // Equal to a live pointer in all the bits that index the address map.
    void* alias = Offset(rig.Allocate(size), size_t{1} << 60);
    EXPECT_FAILS(forebay_free(alias), FOREBAY_FOREIGN_POINTER, "");
  }
  EXPECT_EQ(rig.stats().live_blocks, kSizes.size());
}

TEST_P(EveryLayout, BlocksAreAlignedAsAsked) {
  for (size_t alignment = 1; alignment <= kGiB; alignment *= 2) {
    for (const size_t size : kSizes) {
      void* block = rig.TryAllocate(size, nullptr, nullptr, alignment);
      ASSERT_NE(block, nullptr) << forebay_last_error();
      EXPECT_EQ(ToAddress(block) % std::max<size_t>(alignment, 256), 0) << size;
    }
  }
}

TEST_P(EveryLayout, TheSameProgramGetsTheSamePlacement) {
  const auto run = [] {
    Rig fresh(kGiB, GetParam());
    std::vector<Address> placement;
    std::array<void*, 20> live{};
    std::mt19937_64 random(1);
    for (int step = 0; step < 500; ++step) {
      void*& block = live[random() % live.size()];
      if (block != nullptr) fresh.Free(block);
      const size_t most = (64 * kMiB) >> (random() % 14);
      block = fresh.Allocate(1 + (random() % most));
      placement.push_back(ToAddress(block));
    }
    return placement;
  };
  EXPECT_EQ(run(), run());
}

TEST(Arguments, SizeZeroGivesNullAndNullIsIgnored) {
  Rig rig;
  void* block = &rig;
  EXPECT_EQ(forebay_allocate(rig.pool(), 0, nullptr, &block), FOREBAY_OK);
  EXPECT_EQ(block, nullptr);
  EXPECT_EQ(forebay_free(nullptr), FOREBAY_OK);
  EXPECT_EQ(forebay_free_on(nullptr, nullptr), FOREBAY_OK);
  EXPECT_EQ(forebay_record_stream(nullptr, nullptr), FOREBAY_OK);
  EXPECT_EQ(rig.stats().reserved_bytes, 0);
}

TEST(Arguments, ASizeThatOverflowsIsNamed) {
  Rig rig(kUnlimited, "extra_padding=4KiB");
  rig.Free(rig.Allocate(1));
  for (const size_t size : {SIZE_MAX, SIZE_MAX - 255, SIZE_MAX - 4096, SIZE_MAX / 2}) {
    void* block = &rig;
    EXPECT_FAILS(forebay_allocate(rig.pool(), size, nullptr, &block), FOREBAY_SIZE_OVERFLOW,
                 std::to_string(size));
    EXPECT_EQ(block, nullptr);
  }
}

TEST(Arguments, ABadAlignmentIsNamed) {
  const Rig rig;
  void* block = nullptr;
  for (const size_t alignment : {size_t{0}, size_t{3}, size_t{384}, 2 * kGiB}) {
    EXPECT_FAILS(forebay_allocate_aligned(rig.pool(), 1, alignment, nullptr, &block),
                 FOREBAY_BAD_ALIGNMENT, "not " + std::to_string(alignment));
  }
}

TEST(Arguments, AnUnknownDeviceIsNamed) {
  forebay_device* device = nullptr;
  for (const auto& [name, cause] : {std::pair{"tpu", "cuda, hip, sycl, host, sim"},
                                    {"", "a name such as"},
                                    {"sim:", "an index"},
                                    {"sim:x", "an index"},
                                    {"host:0:0", "an index"}}) {
    EXPECT_FAILS(forebay_find_device(name, &device), FOREBAY_UNKNOWN_DEVICE, cause);
  }
  for (const char* name : {"sim:9999", "host:1", "host:-1"}) {
    EXPECT_EQ(forebay_find_device(name, &device), FOREBAY_UNKNOWN_DEVICE) << name;
  }
}

TEST(Arguments, ANullArgumentIsNamed) {
  const Rig rig;
  void* block = nullptr;
  EXPECT_FAILS(forebay_allocate(nullptr, 1, nullptr, &block), FOREBAY_INVALID_ARGUMENT, "`pool`");
  EXPECT_FAILS(forebay_allocate(rig.pool(), 1, nullptr, nullptr), FOREBAY_INVALID_ARGUMENT,
               "`pointer`");
  EXPECT_FAILS(forebay_device_synchronize(nullptr), FOREBAY_INVALID_ARGUMENT, "`device`");
}

TEST(Arguments, AStructIsFilledOnlyAsFarAsTheCallerSays) {
  Rig rig;
  rig.Allocate(1000);
  forebay_stats stats{};
  Check(forebay_get_stats(rig.pool(), &stats, sizeof(uint64_t)));
  EXPECT_EQ(stats.requested_bytes, 1000);
  EXPECT_EQ(stats.peak_requested_bytes, 0);
}

TEST(Errors, EachThreadHasItsOwnMessage) {
  forebay_device_synchronize(nullptr);
  std::thread([] {
    EXPECT_STREQ(forebay_last_error(), "");
    forebay_reset_peaks(nullptr);
  }).join();
  EXPECT_THAT(forebay_last_error(), ::testing::HasSubstr("`device`"));
}

TEST(Counters, PeaksAreExactAcrossStreamsAndSizes) {
  Rig rig;
  Stream other = rig.NewStream();
  rig.FreeAll(rig.AllocateMany(10, 1000));
  rig.FreeAll(rig.AllocateMany(10, 1000, other));
  EXPECT_EQ(rig.stats().peak_requested_bytes, 10'000);
  EXPECT_EQ(rig.stats().peak_live_bytes, 10'240);

  rig.Allocate(1000, other);
  rig.Free(rig.Allocate(kMiB + 1));
  const forebay_stats stats = rig.stats();
  EXPECT_EQ(stats.peak_requested_bytes, kMiB + 1001);
  EXPECT_EQ(stats.peak_live_bytes, kMiB + 256 + 1024);
  EXPECT_EQ(stats.requested_bytes, 1000);
  EXPECT_EQ(stats.live_bytes, 1024);
  EXPECT_EQ(stats.live_blocks, 1);
  EXPECT_EQ(stats.allocations, 22);

  Check(forebay_reset_peaks(rig.pool()));
  EXPECT_EQ(rig.stats().peak_live_bytes, 1024);
}

std::vector<std::pair<std::string, uint64_t>> BytesByTag(forebay_pool* pool) {
  using Totals = std::vector<std::pair<std::string, uint64_t>>;
  Totals totals;
  const auto add = [](void* context, const char* name, uint64_t bytes, uint64_t /*blocks*/) {
    static_cast<Totals*>(context)->emplace_back(name, bytes);
  };
  Check(forebay_visit_tags(pool, add, &totals));
  return totals;
}

TEST(Tags, NameWhoHoldsWhatForAScopeOnOneThread) {
  Rig rig;
  forebay_tag weights = 0;
  forebay_tag outer = 0;
  Check(forebay_find_tag("weights", &weights));
  Check(forebay_set_tag(weights, &outer));
  rig.Allocate(8 * kMiB);
  rig.Allocate(512);
  rig.Free(rig.Allocate(kMiB));
  std::thread([&] { rig.Allocate(256); }).join();
  Check(forebay_set_tag(outer, nullptr));
  rig.Allocate(kMiB);
  EXPECT_THAT(BytesByTag(rig.pool()),
              ElementsAre(Pair("weights", (8 * kMiB) + 512), Pair("untagged", kMiB + 256)));
}

TEST(Tags, BadOnesAreRefused) {
  forebay_tag tag = 0;
  EXPECT_FAILS(forebay_set_tag(9999, nullptr), FOREBAY_INVALID_ARGUMENT, "9999");
  EXPECT_FAILS(forebay_find_tag("", &tag), FOREBAY_INVALID_ARGUMENT, "1 to 1024 bytes");
}

TEST(OomCallbacks, MayFreeUntilTheRequestFits) {
  struct Cache {
    Rig rig{64 * kMiB};
    std::vector<void*> blocks = rig.AllocateMany(4, 16 * kMiB);
  } cache;
  const auto evict_one = [](void* context, size_t /*bytes*/) {
    auto& [rig, blocks] = *static_cast<Cache*>(context);
    if (blocks.empty()) return 0;
    rig.Free(blocks.back());
    blocks.pop_back();
    return 1;
  };
  Check(forebay_add_oom_callback(cache.rig.pool(), evict_one, &cache));
  EXPECT_NE(cache.rig.TryAllocate(32 * kMiB), nullptr);
  EXPECT_EQ(cache.blocks.size(), 2);

  Check(forebay_remove_oom_callback(cache.rig.pool(), evict_one, &cache));
  EXPECT_EQ(cache.rig.TryAllocate(32 * kMiB), nullptr);
  EXPECT_EQ(cache.blocks.size(), 2);
  EXPECT_EQ(cache.rig.stats().failed_allocations, 1);
}

TEST(OomCallbacks, OneThatOnlyClaimsToFreeDoesNotHang) {
  Rig rig(64 * kMiB);
  Check(forebay_add_oom_callback(rig.pool(), [](void*, size_t) { return 1; }, nullptr));
  EXPECT_EQ(rig.TryAllocate(kGiB), nullptr);
}

TEST(Pools, ThreadsThatAskTogetherGetOneDefaultPool) {
  std::array<forebay_pool*, 4> pools{};
  {
    std::vector<std::jthread> threads;
    threads.reserve(pools.size());
    for (forebay_pool*& pool : pools) {
      threads.emplace_back([&pool] {
        forebay_device* device = nullptr;
        Check(forebay_find_device("sim", &device));
        Check(forebay_default_pool(device, &pool));
      });
    }
  }
  EXPECT_THAT(pools, ::testing::Each(pools[0]));
}

TEST(Pools, OneWithLiveBlocksIsNotDestroyed) {
  Rig rig;
  forebay_pool* named = rig.NewPool("kv");
  void* block = rig.Allocate(kMiB, nullptr, named);
  EXPECT_FAILS(forebay_pool_destroy(named), FOREBAY_IN_USE, "\"kv\" still has 1 live");
  rig.Free(block);
  Check(forebay_pool_destroy(named));
  EXPECT_EQ(rig.sim().resources(), SimDevice::Resources());
  EXPECT_FAILS(forebay_pool_destroy(rig.pool()), FOREBAY_INVALID_ARGUMENT, "default pool");
}

TEST(Options, ComeFromTheEnvironmentAndThenFromTheApi) {
  setenv("FOREBAY_CONF", "min_chunk_size=1KiB,extra_padding=8", 1);
  Rig rig(kUnlimited, "extra_padding=2KiB");
  unsetenv("FOREBAY_CONF");
  rig.Allocate(1);
  EXPECT_EQ(rig.stats().live_bytes, 3 * kKiB);
  EXPECT_FAILS(forebay_configure(rig.device(), "limit=1G"), FOREBAY_IN_USE, "before the first use");
}

TEST(Options, ABadEnvironmentIsBlamed) {
  const forebay_sim_config config = Sim(kGiB);
  forebay_device* device = nullptr;
  forebay_pool* pool = nullptr;
  Check(forebay_sim_create(&config, sizeof config, &device));
  setenv("FOREBAY_CONF", "limt=1G", 1);
  EXPECT_FAILS(forebay_default_pool(device, &pool), FOREBAY_BAD_OPTION, "in FOREBAY_CONF");
  unsetenv("FOREBAY_CONF");
  Check(forebay_sim_destroy(device));
}

}  // namespace
}  // namespace forebay::test
