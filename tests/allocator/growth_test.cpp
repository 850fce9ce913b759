// Taking memory from the device, and giving it back.
#include <chrono>
#include <thread>

#include "tests/allocator/rig.h"
#include "tests/support/status.h"

namespace forebay::test {
namespace {

using ::testing::HasSubstr;

class Growth : public ::testing::TestWithParam<const char*> {
 protected:
  static std::string With(const std::string& options) { return GetParam() + ("," + options); }
};
INSTANTIATE_TEST_SUITE_P(, Growth, kEveryLayout, NameOfOptions);

TEST_P(Growth, OnDemandStepsAreAtLeastTheSizesThatAreSet) {
  Rig rig(kGiB, With("initial_gpu_memory_in_mb=128,reallocate_gpu_memory_in_mb=64"));
  rig.Allocate(1);
  rig.Allocate(64 * kMiB);
  EXPECT_EQ(rig.stats().reserved_bytes, 128 * kMiB);
  rig.Allocate(64 * kMiB);
  EXPECT_EQ(rig.stats().reserved_bytes, 192 * kMiB);
}

TEST(HostGrowth, RequestsThatKeepGrowingLeaveNoTrailOfChunks) {
  forebay_device* host = nullptr;
  forebay_pool* pool = nullptr;
  Check(forebay_find_device("host", &host));
  Check(forebay_pool_create(host, "growing", nullptr, &pool));
  for (size_t bytes = 2 * kMiB; bytes <= 128 * kMiB; bytes += 2 * kMiB) {
    void* block = nullptr;
    Check(forebay_allocate(pool, bytes, nullptr, &block));
    Check(forebay_free(block));
  }
  EXPECT_LE(StatsOf(pool).peak_reserved_bytes, 256 * kMiB);
  Check(forebay_pool_destroy(pool));
}

TEST_P(Growth, TheReserveBindsOnDemandOnlyWhenSet) {
  EXPECT_NE(Rig(kGiB, GetParam()).TryAllocate(kGiB), nullptr);
  EXPECT_EQ(Rig(kGiB, With("reserve_fraction=0.05")).TryAllocate(kGiB), nullptr);
  EXPECT_THAT(forebay_last_error(), HasSubstr("`reserve_fraction`"));

  Rig rig(kGiB, With("reserve_fraction=0.5"));
  size_t blocks = 0;
  while (rig.TryAllocate(16 * kMiB) != nullptr) ++blocks;
  EXPECT_EQ(blocks, 32) << "small steps should not wear the reserve away";
}

TEST_P(Growth, ARequestAboveTheLargestChunkGoesStraightToTheDeviceAndBack) {
  Rig rig(kGiB, With("max_chunk_size=64MiB"));
  void* direct = rig.Allocate(100 * kMiB);
  EXPECT_EQ(rig.counters().held_bytes, 100 * kMiB);
  rig.Use(direct, rig.NewStream());
  rig.Free(direct);
  EXPECT_EQ(rig.counters().held_bytes, 0);
  rig.FreeAll(rig.AllocateMany(16, 64 * kMiB));
  EXPECT_EQ(rig.counters().held_bytes, kGiB);
  EXPECT_NE(rig.TryAllocate(kGiB), nullptr) << "the cache should make way";
}

TEST_P(Growth, HeadroomStaysFreeWhateverOthersHaveTaken) {
  Rig rig(kGiB, With("headroom=256MiB"));
  ASSERT_OK(rig.sim().Allocate(128 * kMiB));
  forebay_pool* named = rig.NewPool("named");
  while (rig.TryAllocate(16 * kMiB) && rig.TryAllocate(16 * kMiB, nullptr, named)) {
  }
  EXPECT_EQ(Must(rig.sim().Memory()).free, 256 * kMiB);
  EXPECT_THAT(forebay_last_error(), HasSubstr("`headroom`"));
}

TEST_P(Growth, TheLimitHoldsAcrossSizesAndPools) {
  Rig rig(kUnlimited, With("limit=101MiB"));
  const std::array pools = {rig.pool(), rig.NewPool("a"), rig.NewPool("b", "backing=chunks")};
  for (size_t size = 64 * kMiB; size >= 8 * kKiB; size /= 2) {
    for (forebay_pool* pool : pools) {
      std::vector<void*> blocks;
      while (void* block = rig.TryAllocate(size, nullptr, pool)) blocks.push_back(block);
      EXPECT_GE(blocks.size() * size, 64 * kMiB) << "other pools' idle memory should serve";
      rig.FreeAll(blocks);
    }
  }
  EXPECT_EQ(rig.counters().peak_held_bytes, 100 * kMiB);
}

TEST_P(Growth, TrimWaitsForRunningWorkAndThenLeavesNothing) {
  Rig rig(kUnlimited, GetParam());
  Stream other = rig.NewStream();
  for (const size_t size : {kKiB, 100 * kKiB, 64 * kMiB}) {
    const std::vector<void*> blocks = rig.AllocateMany(4, size);
    rig.Use(blocks[0], other);
    rig.FreeAll(blocks);
  }
  Check(forebay_trim(rig.pool(), 0));
  SimDevice::Resources left = rig.sim().resources();
  left.events = 0;
  EXPECT_EQ(left, SimDevice::Resources());
  EXPECT_EQ(rig.stats().reserved_bytes, 0);
  EXPECT_EQ(rig.stats().host_waits, rig.counters().host_waits);
}

TEST_P(Growth, TrimStopsAtItsTargetAndSparesLiveBlocks) {
  Rig rig(kUnlimited, GetParam());
  rig.MakeHoles(8, 64 * kMiB);
  Check(forebay_trim(rig.pool(), 768 * kMiB));
  EXPECT_EQ(rig.counters().held_bytes, 768 * kMiB);
  Check(forebay_trim(rig.pool(), 0));
  EXPECT_EQ(rig.counters().held_bytes, 512 * kMiB);
}

TEST_P(Growth, ADeviceThatHasLessThanItSaysIsStillFilled) {
  Rig rig(kGiB, GetParam());
  rig.sim().SetInterceptor([&](std::string_view call) {
    const bool full =
        (call == "Create" || call == "Allocate") && rig.counters().held_bytes >= 512 * kMiB;
    return full ? MakeError(FOREBAY_OUT_OF_MEMORY, "the driver's own share") : absl::OkStatus();
  });
  size_t blocks = 0;
  while (rig.TryAllocate(4 * kMiB) != nullptr) ++blocks;
  EXPECT_GE(blocks, 128);
}

TEST(Preallocation, TakesAShareOfTheAvailableBytesAndThenOfTheRest) {
  Rig rig(10'000 * kMiB, "fraction_of_gpu_memory_to_use=0.5,reserve_fraction=0.2");
  rig.Allocate(1);
  EXPECT_EQ(rig.stats().reserved_bytes, 4000 * kMiB);
  rig.AllocateMany(2, 2000 * kMiB);
  EXPECT_EQ(rig.stats().reserved_bytes, (4000 + 2400) * kMiB);
  EXPECT_EQ(rig.counters().memory_calls, 2);
}

TEST(Preallocation, AChunkAboveTheAvailableBytesNamesItsOption) {
  Rig rig(kGiB, "growth=preallocate,initial_gpu_memory_in_mb=1000");
  EXPECT_EQ(rig.TryAllocate(1), nullptr);
  EXPECT_THAT(forebay_last_error(), HasSubstr("resource exhausted: initial_gpu_memory_in_mb"));
}

TEST(Limits, ANamedPoolsOwnLimitLeavesOtherPoolsAlone) {
  Rig rig;
  rig.Free(rig.Allocate(64 * kMiB));
  EXPECT_EQ(rig.TryAllocate(64 * kMiB, nullptr, rig.NewPool("small", "limit=32MiB")), nullptr);
  EXPECT_EQ(rig.stats().reserved_bytes, 64 * kMiB);
}

TEST(Limits, AHopelessRequestLeavesOtherPoolsAlone) {
  Rig rig(kGiB);
  rig.Free(rig.Allocate(64 * kMiB));
  EXPECT_EQ(rig.TryAllocate(2 * kGiB, nullptr, rig.NewPool("probe")), nullptr);
  EXPECT_EQ(rig.stats().reserved_bytes, 64 * kMiB);
}

TEST(Limits, AFirstStepMayBeAnOddSizeAtTheLimit) {
  EXPECT_NE(Rig(kGiB, "limit=101MiB,initial_gpu_memory_in_mb=101").TryAllocate(1), nullptr);
}

TEST(Limits, ASmallBlockFitsInSmallHolesWithNoWait) {
  Rig rig(128 * kMiB);
  rig.AllocateMany(4096, 16 * kKiB);
  std::vector<void*> filler;
  while (void* block = rig.TryAllocate(128 * kKiB)) filler.push_back(block);
  for (size_t i = 0; i < filler.size(); i += 2) rig.Free(filler[i]);
  rig.AllocateMany(512, 16 * kKiB);
  EXPECT_EQ(rig.counters().host_waits, 0);
}

TEST(Slack, HoldsBetweenPhasesOfSmallAndLargeBlocks) {
  for (const bool small_first : {true, false}) {
    Rig rig;
    for (const bool small : {small_first, !small_first, small_first}) {
      rig.FreeAll(small ? rig.AllocateMany(4096, 512 * kKiB) : rig.AllocateMany(1, 2 * kGiB));
    }
    EXPECT_LE(rig.stats().peak_reserved_bytes, 2 * kGiB * 106 / 100);
  }
}

TEST(Limits, MayBeLoweredToTheLiveBytesAndLifted) {
  Rig rig;
  rig.MakeHoles(4, 64 * kMiB);
  EXPECT_FAILS(forebay_set_limit(rig.device(), 128 * kMiB), FOREBAY_IN_USE, "live blocks");
  rig.Free(rig.Allocate(kGiB));
  Check(forebay_set_limit(rig.device(), 256 * kMiB));
  EXPECT_EQ(rig.counters().held_bytes, 256 * kMiB);
  EXPECT_EQ(rig.TryAllocate(kMiB), nullptr);
  Check(forebay_set_limit(rig.device(), UINT64_MAX));
  EXPECT_NE(rig.TryAllocate(kGiB), nullptr);
}

TEST(Limits, TheLowerOfTheOperatorsAndTheFrameworksHolds) {
  Rig rig;
  const auto fits = [&](size_t bytes) {
    void* const block = rig.TryAllocate(bytes);
    if (block != nullptr) rig.Free(block);
    return block != nullptr;
  };
  Check(forebay_set_limit(rig.device(), 256 * kMiB));
  for (const uint64_t higher : {uint64_t{kGiB}, UINT64_MAX}) {
    Check(forebay_set_framework_limit(rig.device(), higher));
    EXPECT_FALSE(fits(258 * kMiB));
    EXPECT_TRUE(fits(256 * kMiB));
  }
  Check(forebay_set_framework_limit(rig.device(), 64 * kMiB));
  EXPECT_LE(rig.counters().held_bytes, 64 * kMiB);
  Check(forebay_set_limit(rig.device(), UINT64_MAX));
  EXPECT_FALSE(fits(66 * kMiB));
  Check(forebay_set_framework_limit(rig.device(), UINT64_MAX));
  EXPECT_TRUE(fits(kGiB));
}

TEST(Trim, RepeatedlyDoesNotUseUpAddresses) {
  Rig rig(kGiB);
  std::array<void*, 4> survivors{};
  for (int round = 0; round < 200; ++round) {
    void* temporary = rig.Allocate(256 * kMiB);
    void*& survivor = survivors[round % survivors.size()];
    if (survivor != nullptr) rig.Free(survivor);
    survivor = rig.Allocate(32 * kMiB);
    rig.Free(temporary);
    Check(forebay_trim(rig.pool(), 0));
  }
  EXPECT_LE(rig.sim().resources().reserved_address_bytes, 4 * kGiB);
}

TEST(IdleRelease, GivesBackWhatIsCompleteAndNeverWaits) {
  Rig rig(kUnlimited, "release_after_ms=1");
  Stream stalled = rig.NewStream();
  ASSERT_OK(rig.sim().SetStalled(stalled, true));
  const std::vector<void*> blocks = rig.AllocateMany(3, 64 * kMiB);
  rig.Use(blocks[1], stalled);
  rig.FreeAll({blocks[1], blocks[2]});
  const auto falls_to = [&](size_t bytes) {
    while (rig.counters().held_bytes > bytes) {  // the test's timeout ends a wait in vain
      rig.LetWorkFinish();
      std::this_thread::sleep_for(std::chrono::milliseconds(1));
    }
    return rig.counters().held_bytes == bytes;
  };
  EXPECT_TRUE(falls_to(128 * kMiB));
  ASSERT_OK(rig.sim().SetStalled(stalled, false));
  EXPECT_TRUE(falls_to(64 * kMiB));
  EXPECT_EQ(rig.counters().host_waits, 0);
}

TEST(IdleRelease, WorksUnderAStreamThatIsNeverIdle) {
  Rig rig(kUnlimited, "release_after_ms=1");
  rig.Free(rig.Allocate(4 * kGiB));
  while (rig.counters().held_bytes > 256 * kMiB) {  // the test's timeout ends a wait in vain
    rig.Free(rig.Allocate(16 * kMiB));
    rig.sim().Advance(2);
  }
  EXPECT_EQ(rig.counters().host_waits, 0);
}

TEST(OutOfMemory, BlamesADriverThatRefusesFreeMemory) {
  Rig rig(kGiB);
  rig.sim().SetInterceptor([](std::string_view call) {
    return call == "Create" ? MakeError(FOREBAY_OUT_OF_MEMORY, "no page tables") : absl::OkStatus();
  });
  EXPECT_EQ(rig.TryAllocate(kMiB), nullptr);
  EXPECT_THAT(forebay_last_error(), HasSubstr("showed as free (no page tables)"));
}

}  // namespace
}  // namespace forebay::test
