#include "forebay/overflow.h"

#include <climits>
#include <functional>
#include <map>
#include <span>
#include <thread>

#include "forebay/pools.h"
#include "tests/allocator/rig.h"

namespace forebay::test {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::Pair;

constexpr size_t kDevice = 64 * kMiB;

size_t OverflowOf(forebay_pool* pool) { return StatsOf(pool).overflow_bytes; }

TEST(Overflow, IsOffByDefaultAndTheErrorSaysHowMuchWouldHaveServed) {
  Rig rig(kDevice);
  rig.MakeHoles(2, 12 * kMiB);
  EXPECT_EQ(rig.TryAllocate(50 * kMiB), nullptr);
  EXPECT_THAT(forebay_last_error(), HasSubstr("With overflow=10MiB or more"));

  Rig with(kDevice, "overflow=10MiB");
  with.MakeHoles(2, 12 * kMiB);
  EXPECT_NE(with.TryAllocate(50 * kMiB), nullptr) << forebay_last_error();
}

TEST(Overflow, OnlyTheMissingPagesOfABlockGoToTheHost) {
  Rig rig(kDevice, "overflow=1GiB");
  rig.MakeHoles(2, 12 * kMiB);
  testing::internal::CaptureStderr();
  rig.Allocate(50 * kMiB);
  rig.Allocate(4 * kMiB);
  EXPECT_EQ(testing::internal::GetCapturedStderr(),
            "forebay: " + rig.sim().name() +
                " is full, so 10.00 MiB has overflowed to host memory. Work on it is slow until it "
                "is freed or rebalanced.\n");
  const forebay_stats stats = rig.stats();
  EXPECT_EQ(stats.reserved_bytes, kDevice);
  EXPECT_EQ(stats.overflow_bytes, 14 * kMiB);
  EXPECT_EQ(stats.overflowed_allocations, 2);
  EXPECT_EQ(stats.failed_allocations, 0);
  EXPECT_EQ(rig.counters().host_page_bytes, 14 * kMiB);
}

TEST(Overflow, ServesWhenTheBytesAreThereButStranded) {
  Rig rig(kDevice, "overflow=1GiB");
  rig.MakeHoles(32, kMiB);
  rig.Allocate(16 * kMiB);
  EXPECT_LE(OverflowOf(rig.pool()), 16 * kMiB);
  EXPECT_GT(OverflowOf(rig.pool()), 0);
}

TEST(Overflow, SmallBlocksShareAHostPage) {
  Rig rig(kDevice, "overflow=1GiB");
  rig.Allocate(kDevice);
  rig.AllocateMany(100, 512);
  EXPECT_EQ(OverflowOf(rig.pool()), 2 * kMiB);
}

TEST(Overflow, ComesAfterPendingFreesOtherPoolsAndCallbacks) {
  Rig rig(kDevice, "overflow=1GiB");
  Stream other = rig.NewStream();
  forebay_pool* const named = rig.NewPool("named");
  void* cached = rig.Allocate(16 * kMiB);
  const auto free_cached = [&] {
    if (cached != nullptr) rig.Free(cached);
    return std::exchange(cached, nullptr) != nullptr;
  };
  using Callback = decltype(free_cached);
  Check(forebay_add_oom_callback(
      rig.pool(), [](void* call, size_t) { return (*static_cast<Callback*>(call))() ? 1 : 0; },
      const_cast<void*>(static_cast<const void*>(&free_cached))));
  rig.Free(rig.Allocate(16 * kMiB, nullptr, named));
  rig.Free(rig.Allocate(32 * kMiB, other));

  rig.Allocate(kDevice + (2 * kMiB));
  EXPECT_EQ(cached, nullptr);
  EXPECT_EQ(OverflowOf(rig.pool()), 2 * kMiB);
}

TEST(Overflow, TheOptionCapsAllPoolsTogetherAndAPoolMayHaveLess) {
  Rig rig(kDevice, "overflow=16MiB");
  forebay_pool* const inherits = rig.NewPool("inherits");
  forebay_pool* const never = rig.NewPool("never", "overflow=0");
  rig.Allocate(kDevice + (8 * kMiB));
  EXPECT_EQ(rig.TryAllocate(kMiB, nullptr, never), nullptr);
  rig.Allocate(6 * kMiB, nullptr, inherits);
  EXPECT_EQ(rig.TryAllocate(6 * kMiB), nullptr);
  EXPECT_THAT(forebay_last_error(),
              HasSubstr("Raise the device's `overflow`: overflow=20MiB would"));
}

TEST(Overflow, ARequestThatItCannotServeLeavesEverythingAsItWas) {
  Rig rig(kGiB, "overflow=64MiB");
  forebay_pool* const other = rig.NewPool("other");
  rig.Free(rig.Allocate(200 * kMiB, nullptr, other));
  EXPECT_EQ(rig.TryAllocate(100 * kGiB), nullptr);
  EXPECT_EQ(rig.stats().peak_reserved_bytes, 0);
  EXPECT_EQ(rig.stats().peak_overflow_bytes, 0);
  EXPECT_EQ(StatsOf(other).reserved_bytes, 200 * kMiB);
}

TEST(Overflow, ACommunicationPoolNeverOverflows) {
  Rig rig(kDevice, "overflow=1GiB");
  forebay_pool_spec spec{};
  spec.name = "nccl";
  spec.communication = 1;
  forebay_pool* pool = nullptr;
  Check(forebay_pool_create_from(rig.device(), &spec, sizeof spec, &pool));
  EXPECT_EQ(rig.TryAllocate(2 * kDevice, nullptr, pool), nullptr);
  EXPECT_FAILS(forebay_pool_move(pool, FOREBAY_ON_HOST), FOREBAY_UNIMPLEMENTED, "communication");
  spec.options = "overflow=1GiB";
  EXPECT_FAILS(forebay_pool_create_from(rig.device(), &spec, sizeof spec, &pool),
               FOREBAY_BAD_OPTION, "overflow cannot be honoured");
}

TEST(Overflow, AThreadCanForbidIt) {
  Rig rig(kDevice, "overflow=1GiB");
  int32_t previous = 0;
  Check(forebay_allow_overflow(0, &previous));
  EXPECT_EQ(rig.TryAllocate(2 * kDevice), nullptr);
  Check(forebay_allow_overflow(previous, nullptr));
  EXPECT_NE(rig.TryAllocate(2 * kDevice), nullptr);
}

TEST(Overflow, LeavesATenthOfTheMachine) {
  forebay_sim_config config = Sim(kDevice);
  config.host_bytes = 100 * kMiB;
  Rig rig(config, "overflow=1GiB");
  EXPECT_EQ(rig.TryAllocate(kDevice + (92 * kMiB)), nullptr);
  EXPECT_THAT(forebay_last_error(), HasSubstr("the host can spare 90.00 MiB"));
  EXPECT_EQ(rig.counters().host_page_bytes, 0);
  EXPECT_NE(rig.TryAllocate(kDevice + (90 * kMiB)), nullptr);
}

TEST(Overflow, ADeviceThatRefusesHostPagesSaysSo) {
  forebay_sim_config config = Sim(kDevice);
  config.host_bytes = 0;
  Rig rig(config, "");
  forebay_pool* pool = nullptr;
  EXPECT_FAILS(forebay_pool_create(rig.device(), "cold", "place=host", &pool), FOREBAY_BAD_OPTION,
               "place=host cannot be honoured: mapping host pages is not implemented");
  EXPECT_FAILS(forebay_pool_move(rig.pool(), FOREBAY_ON_HOST), FOREBAY_UNIMPLEMENTED, "host pages");
  EXPECT_EQ(rig.TryAllocate(2 * kDevice), nullptr);
  EXPECT_THAT(forebay_last_error(), testing::Not(HasSubstr("verflow")));
}

TEST(Overflow, IsCountedByTag) {
  Rig rig(kDevice, "overflow=1GiB");
  rig.Allocate(kDevice - (4 * kMiB));
  const auto allocate = [&](const char* name, size_t bytes) {
    forebay_tag tag = 0;
    Check(forebay_find_tag(name, &tag));
    Check(forebay_set_tag(tag, nullptr));
    void* block = rig.Allocate(bytes);
    Check(forebay_set_tag(0, nullptr));
    return block;
  };
  allocate("weights", 10 * kMiB);
  rig.Free(allocate("activations", 20 * kMiB));

  using Shares = std::map<std::string, std::pair<uint64_t, uint64_t>>;
  Shares shares;
  const auto add = [](void* all, const char* name, uint64_t bytes, uint64_t peak) {
    (*static_cast<Shares*>(all))[name] = {bytes / kMiB, peak / kMiB};
  };
  Check(forebay_visit_overflow(rig.pool(), add, &shares));
  EXPECT_THAT(shares, ElementsAre(Pair("activations", Pair(0, 20)), Pair("weights", Pair(6, 6))));
}

TEST(Healing, HostPagesGoOnceTheirWorkIsCompleteThoughEveryLaterCallIsWarm) {
  Rig rig(kDevice, "overflow=1GiB");
  const auto warm_pair = [&] { rig.Free(rig.Allocate(kKiB)); };
  warm_pair();
  rig.Allocate(kKiB);
  rig.Free(rig.Allocate(2 * kDevice));
  warm_pair();
  EXPECT_GT(rig.counters().host_page_bytes, 0);

  rig.LetWorkFinish();
  warm_pair();
  EXPECT_EQ(rig.counters().host_page_bytes, 0);
  EXPECT_EQ(rig.counters().host_waits, 0);

  warm_pair();
  const uint64_t calls = rig.counters().driver_calls;
  warm_pair();
  EXPECT_EQ(rig.counters().driver_calls, calls);
}

TEST(Healing, APendingHostPageServesOnlyWhileTheDeviceIsFull) {
  Rig rig(kDevice, "overflow=1GiB");
  void* all = rig.Allocate(kDevice);
  rig.Free(rig.Allocate(8 * kMiB));
  rig.Free(rig.Allocate(8 * kMiB));
  EXPECT_EQ(rig.stats().peak_overflow_bytes, 8 * kMiB);
  rig.Free(all);
  rig.Allocate(8 * kMiB);
  EXPECT_EQ(rig.stats().overflowed_allocations, 2);
}

TEST(Healing, ABlockThatAnotherStreamUsesKeepsItsPagesUntilThatIsDone) {
  Rig rig(kDevice, "overflow=1GiB");
  Stream other = rig.NewStream();
  void* block = rig.Allocate(2 * kDevice);
  Check(forebay_sim_set_stalled(rig.device(), other, 1));
  rig.Use(block, other);
  rig.Free(block);
  rig.LetWorkFinish();
  EXPECT_EQ(OverflowOf(rig.pool()), kDevice);
  Check(forebay_sim_set_stalled(rig.device(), other, 0));
  rig.LetWorkFinish();
  EXPECT_EQ(OverflowOf(rig.pool()), 0);
}

TEST(Healing, NeedsNoFurtherSightOfABareStream) {
  Rig rig(kDevice, "overflow=1GiB");
  rig.Allocate(kKiB);
  rig.Free(rig.Allocate(2 * kDevice, rig.NewBareStream()));
  rig.LetWorkFinish();
  for (int pair = 0; pair < 1024; ++pair) rig.Free(rig.Allocate(kKiB));
  EXPECT_EQ(rig.counters().host_page_bytes, 0);
}

TEST(Healing, ATrimWaitsForThem) {
  Rig rig(kDevice, "overflow=1GiB");
  rig.Allocate(kDevice);
  rig.Free(rig.Allocate(8 * kMiB));
  Check(forebay_trim(rig.pool(), kDevice));
  EXPECT_EQ(rig.counters().host_page_bytes, 0);
}

// Real bytes, which the CPU may read on sim. The checker is left out, since it takes any unmap
// under a live block for a fault.
class Moving : public ::testing::Test {
 protected:
  static forebay_sim_config RealBytes() {
    forebay_sim_config config = Sim(kDevice);
    config.real_bytes = 1;
    return config;
  }

  static std::span<uint64_t> Filled(forebay_pool* pool, size_t bytes) {
    void* block = nullptr;
    Check(forebay_allocate(pool, bytes, nullptr, &block));
    const std::span words(static_cast<uint64_t*>(block), bytes / sizeof(uint64_t));
    for (size_t i = 0; i < words.size(); i += kStride) words[i] = ToAddress(&words[i]);
    return words;
  }
  static bool IsIntact(std::span<uint64_t> words) {
    for (size_t i = 0; i < words.size(); i += kStride) {
      if (words[i] != ToAddress(&words[i])) return false;
    }
    return true;
  }

  // Fails `count` driver calls, from the one with this index on. Returns whether it got that far.
  bool Failing(int first, int count, const std::function<void()>& action) {
    int calls = 0;
    rig.sim().SetInterceptor([&](std::string_view) {
      const int call = calls++;
      return call >= first && call - first < count ? Error(FOREBAY_DEVICE_ERROR, "injected")
                                                   : absl::OkStatus();
    });
    action();
    rig.sim().SetInterceptor(nullptr);
    return calls > first;
  }

  static constexpr size_t kStride = 64 * kKiB;
  Rig rig{RealBytes(), "overflow=1GiB"};
};

TEST_F(Moving, ARebalanceBringsBackWhatFitsAtTheSameAddresses) {
  const std::span first = Filled(rig.pool(), 8 * kMiB);
  const std::span second = Filled(rig.pool(), 40 * kMiB);
  const std::span mixed = Filled(rig.pool(), 40 * kMiB);
  uint64_t remaining = 0;
  Check(forebay_free(first.data()));
  Check(forebay_rebalance(rig.device(), &remaining));
  EXPECT_EQ(remaining, 16 * kMiB);
  EXPECT_TRUE(IsIntact(mixed));

  Check(forebay_free(second.data()));
  Check(forebay_rebalance(rig.device(), &remaining));
  EXPECT_EQ(remaining, 0);
  EXPECT_EQ(rig.counters().host_page_bytes, 0);
  EXPECT_TRUE(IsIntact(mixed));

  Check(forebay_free(mixed.data()));
  Check(forebay_trim(rig.pool(), 0));
  EXPECT_EQ(rig.counters().held_bytes, 0);
}

TEST_F(Moving, RebalancedPagesAreOrdinaryMemoryAgain) {
  const std::span filler = Filled(rig.pool(), kDevice);
  const std::span overflowed = Filled(rig.pool(), 40 * kMiB);
  Check(forebay_free(filler.data()));
  Check(forebay_rebalance(rig.device(), nullptr));
  Check(forebay_sim_launch(rig.device(), nullptr));
  Check(forebay_free(overflowed.data()));

  const uint64_t calls = rig.counters().memory_calls;
  EXPECT_EQ(Filled(rig.pool(), 40 * kMiB).data(), overflowed.data());
  EXPECT_EQ(rig.counters().memory_calls, calls);
  EXPECT_EQ(rig.stats().overflowed_allocations, 1);
}

TEST_F(Moving, APoolOnTheHostMakesRoomAndStaysUsable) {
  forebay_pool* const cold = rig.NewPool("cold");
  const std::span state = Filled(cold, 48 * kMiB);
  Check(forebay_pool_move(cold, FOREBAY_ON_HOST));
  const std::span more = Filled(cold, 8 * kMiB);
  EXPECT_EQ(StatsOf(cold).reserved_bytes, 0);
  EXPECT_EQ(StatsOf(cold).host_bytes, 56 * kMiB);

  const std::span activations = Filled(rig.pool(), kDevice);
  EXPECT_EQ(OverflowOf(rig.pool()), 0);
  EXPECT_FAILS(forebay_pool_move(cold, FOREBAY_ON_DEVICE), FOREBAY_OUT_OF_MEMORY,
               "needs 56.00 MiB to move");

  Check(forebay_free(activations.data()));
  Check(forebay_pool_move(cold, FOREBAY_ON_DEVICE));
  EXPECT_EQ(rig.counters().host_page_bytes, 0);
  EXPECT_TRUE(IsIntact(state) && IsIntact(more));
  Check(forebay_validate(cold));
}

TEST_F(Moving, APoolCanBeginOnTheHostAndBeLargerThanTheDevice) {
  forebay_pool* const cold = rig.NewPool("cold", "place=host");
  EXPECT_TRUE(IsIntact(Filled(cold, 2 * kDevice)));
  EXPECT_EQ(rig.counters().held_bytes, 0);
  EXPECT_EQ(OverflowOf(cold), 0);
}

TEST_F(Moving, WhicheverCallFailsThePoolIsWhereItWas) {
  forebay_pool* const cold = rig.NewPool("cold");
  const std::span state = Filled(cold, 10 * kMiB);
  int failures = 0;
  for (int call = 0;; ++call) {
    forebay_status status = FOREBAY_OK;
    const bool failed =
        Failing(call, 3, [&] { status = forebay_pool_move(cold, FOREBAY_ON_HOST); });
    ASSERT_TRUE(IsIntact(state)) << call;
    Check(forebay_trim(cold, 0));
    Check(forebay_validate(cold));
    ASSERT_EQ(rig.counters().held_bytes, status == FOREBAY_OK ? 0 : 10 * kMiB) << call;
    ASSERT_EQ(rig.counters().host_page_bytes, status == FOREBAY_OK ? 10 * kMiB : 0) << call;
    failures += status != FOREBAY_OK ? 1 : 0;
    if (!failed) break;
    Check(forebay_pool_move(cold, FOREBAY_ON_DEVICE));
  }
  EXPECT_GT(failures, 15);
}

TEST_F(Moving, IfTheDriverWillNotEvenUndoItAWakeFinishesWithNothingLost) {
  forebay_pool* const cold = rig.NewPool("cold");
  const std::span state = Filled(cold, 10 * kMiB);
  int sleeps = 0;
  for (int call = 0;; ++call) {
    forebay_status status = FOREBAY_OK;
    if (!Failing(call, INT_MAX, [&] { status = forebay_pool_move(cold, FOREBAY_ON_HOST); })) break;
    sleeps += status == FOREBAY_ASLEEP ? 1 : 0;
    Check(forebay_pool_wake(cold));
    ASSERT_TRUE(IsIntact(state)) << call;
    Check(forebay_pool_move(cold, FOREBAY_ON_DEVICE));
    Check(forebay_trim(cold, 0));
    ASSERT_EQ(rig.counters().host_page_bytes, 0) << call;
  }
  EXPECT_GT(sleeps, 0);
}

TEST_F(Moving, SleepKeepsAnOverflowedBlockWhole) {
  const std::span mixed = Filled(rig.pool(), kDevice + (8 * kMiB));
  Check(forebay_pool_sleep(rig.pool(), FOREBAY_KEEP_CONTENTS));
  EXPECT_EQ(rig.counters().held_bytes, 0);
  EXPECT_EQ(rig.stats().sleeping_bytes, kDevice);
  Check(forebay_pool_wake(rig.pool()));
  EXPECT_TRUE(IsIntact(mixed));
}

TEST_F(Moving, ExportedPagesNeverMoveAndHostPagesAreNeverExported) {
  const std::span shared = Filled(rig.pool(), 32 * kMiB);
  const std::span mixed = Filled(rig.pool(), 40 * kMiB);
  forebay_share_handle handle{};
  EXPECT_FAILS(forebay_export(mixed.data(), nullptr, &handle), FOREBAY_UNIMPLEMENTED, "rebalance");
  Check(forebay_export(shared.data(), nullptr, &handle));
  EXPECT_FAILS(forebay_pool_move(rig.pool(), FOREBAY_ON_HOST), FOREBAY_IN_USE, "exported");

  Check(forebay_free(shared.data()));
  Check(forebay_rebalance(rig.device(), nullptr));
  Check(forebay_export(mixed.data(), nullptr, &handle));
}

TEST(OverflowAmongThreads, NoRequestFailsAndAllHeals) {
  Rig rig(kDevice, "overflow=1GiB");
  rig.Allocate(kDevice / 2 + (8 * kMiB));
  std::vector<std::thread> threads;
  for (size_t number = 1; number <= 4; ++number) {
    threads.emplace_back([&, number, stream = rig.NewStream()] {
      for (size_t round = 0; round < 200; ++round) {
        rig.FreeAll(rig.AllocateMany(3, (1 + ((round * number) % 13)) * 777 * kKiB, stream));
      }
    });
  }
  for (std::thread& thread : threads) thread.join();
  EXPECT_GT(rig.stats().overflowed_allocations, 0);
  rig.LetWorkFinish();
  EXPECT_EQ(OverflowOf(rig.pool()), 0);
}

}  // namespace
}  // namespace forebay::test
