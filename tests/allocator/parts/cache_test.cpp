#include "tests/allocator/parts/layers.h"

namespace forebay::test {
namespace {

TEST(SizeClasses, PaddingCountsTowardEachThreshold) {
  const DeviceLayer f({.options = "extra_padding=256,max_chunk_size=32MiB"});
  const SizeClasses sizes(f.settings, kGiB);
  EXPECT_EQ(sizes.Rounded(1), 512);
  EXPECT_TRUE(sizes.IsSlot(kMinBlock - 256));
  EXPECT_FALSE(sizes.IsSlot(kMinBlock - 255));
  EXPECT_TRUE(sizes.IsCached((32 * kMiB) - 256));
  EXPECT_FALSE(sizes.IsCached((32 * kMiB) - 255));
  EXPECT_TRUE(sizes.IsDirect(sizes.Rounded((32 * kMiB) - 255)));
}

TEST(SizeClasses, SizesThatWouldWrapAroundAreNeverTheFastPaths) {
  const DeviceLayer f;
  const SizeClasses sizes(f.settings, kGiB);
  for (const size_t bytes : {size_t{0}, SIZE_MAX}) {
    EXPECT_FALSE(sizes.IsSlot(bytes) || sizes.IsCached(bytes)) << bytes;
  }
}

TEST(Accounts, CreditThatALaneHoldsIsNeitherLiveNorPartOfThePeak) {
  CacheLayer f;
  f.accounts.Add({800, 800});
  f.accounts.Remove({800, 800});
  f.accounts.LendCredit(f.a);
  EXPECT_EQ(f.accounts.Current().live, 0);
  f.accounts.Add({500, 500});
  EXPECT_EQ(f.accounts.Current().live, 500);
  EXPECT_EQ(f.accounts.peak().live, 800);
}

TEST(Accounts, AWindowHasAPeakOfItsOwn) {
  CacheLayer f;
  f.accounts.Add({800, 800});
  f.accounts.Remove({700, 700});
  EXPECT_EQ(f.accounts.CloseWindow(), 800);
  EXPECT_EQ(f.accounts.CloseWindow(), 100);
  EXPECT_EQ(f.accounts.highest_live(), 800);
}

TEST(Accounts, ResettingThePeakDoesNotHideItFromTheWindow) {
  CacheLayer f;
  f.accounts.Add({800, 800});
  f.accounts.Remove({700, 700});
  f.accounts.ResetPeak();
  EXPECT_EQ(f.accounts.peak().live, 100);
  EXPECT_EQ(f.accounts.CloseWindow(), 800);
  EXPECT_EQ(f.accounts.CloseWindow(), 100);
}

TEST(Slabs, ASlabServesItsOwnLaneUntilItIsFull) {
  CacheLayer f;
  const Slabs::SlotType type{f.sizes.ClassOf(8 * kKiB), 8 * kKiB};
  Block* block = f.Held(f.a, 2);
  f.fit.Free(f.a.heaps[kLargeZone], f.fit.nodes().Split(block, kMinBlock));
  f.slabs.Add(f.a, block, type);
  EXPECT_EQ(f.slabs.TakeSlot(f.b, type, 1, 0), std::nullopt);
  EXPECT_EQ(f.slabs.TakeSlot(f.a, type, 1, 0), f.base);
  EXPECT_EQ(f.slabs.TakeSlot(f.a, type, 1, 0), f.base + type.size);
  EXPECT_EQ(f.slabs.TakeSlot(f.a, type, 1, 0), std::nullopt);
}

// The fast path frees slots without telling the timeline, so the sweep must.
TEST(Slabs, AnEmptySlabBecomesAHoleThatCountsAsFreedJustNow) {
  CacheLayer f;
  f.slabs.Add(f.a, f.Held(f.a, 2), {f.sizes.ClassOf(8 * kKiB), 8 * kKiB});
  f.slabs.Sweep(Slabs::Keep::kOneOfEachClass);
  EXPECT_THAT(f.HolesOf(f.a), IsEmpty());
  f.slabs.Sweep(Slabs::Keep::kNone);
  EXPECT_THAT(f.HolesOf(f.a), ElementsAre(f.Span(0, 2)));
  EXPECT_THAT(f.free_space.FindIdle(), IsEmpty());
}

TEST(RunFinder, JoinsAdjacentHolesOfAnyLanesAsFarAsTheyAreSafeForTheUser) {
  CacheLayer f;
  f.IdleHole(f.a, 2);
  f.BusyHole(f.b, 2);
  f.BusyHole(f.a, 2);
  f.IdleHole(f.a, 2);
  RunFinder finder;
  const auto runs_for = [&](const Lane* user) { return RangesOf(finder.Find(f.lanes, {user})); };
  EXPECT_THAT(runs_for(&f.a), ElementsAre(f.Span(0, 2), f.Span(4, 8)));
  EXPECT_THAT(runs_for(&f.b), ElementsAre(f.Span(0, 4), f.Span(6, 8)));
  EXPECT_THAT(runs_for(nullptr), ElementsAre(f.Span(0, 2), f.Span(6, 8)));
}

TEST(RunFinder, ABoundedSearchLooksAtTheLargestHoles) {
  CacheLayer f;
  for (const size_t size : {2, 8, 4}) {
    f.IdleHole(f.a, size);
    f.Live(f.a, 2);
  }
  RunFinder finder;
  EXPECT_THAT(RangesOf(finder.Find(f.lanes, {.most_holes = 1})), ElementsAre(f.Span(4, 12)));
  EXPECT_THAT(RangesOf(finder.Find(f.lanes, {.most_holes = 1, .enough_bytes = 10 * kMiB})),
              ElementsAre(f.Span(4, 12), f.Span(14, 18)));
}

TEST(HoleCollector, MovesWhatIsCompleteSoThatItMerges) {
  CacheLayer f;
  f.IdleHole(f.a, 2);
  f.BusyHole(f.b, 2);
  f.b.timeline.AssumeComplete();
  f.BusyHole(f.b, 2);
  HoleCollector(f.fit).Collect(f.b, f.a);
  EXPECT_THAT(f.HolesOf(f.a), ElementsAre(f.Span(0, 4)));
  EXPECT_THAT(f.HolesOf(f.b), ElementsAre(f.Span(4, 6)));
}

TEST(FreeSpace, TheBusiestStreamTakesTheBottomOfARunAndAnyOtherTheTop) {
  CacheLayer f;
  f.IdleHole(f.a, 8);
  const auto take = [&](Lane& lane) {
    return f.free_space.TakeRun({lane, {2 * kMiB}, kLargeZone}, f.free_space.Find({&lane}));
  };
  EXPECT_EQ(take(f.a)->range(), f.Span(0, 2));
  const Block* top = take(f.b);
  EXPECT_EQ(top->range(), f.Span(6, 8));
  EXPECT_EQ(HeapOf(*top).lane, &f.b);
}

TEST(FreeSpace, TheBusiestLanesHoleIsTakenOnlyIfItFitsBetter) {
  CacheLayer f;
  f.IdleHole(f.a, 4);
  f.IdleHole(f.b, 8);
  const Need need{f.b, {2 * kMiB}, kLargeZone};
  EXPECT_TRUE(f.free_space.HasBetterHoleElsewhere(f.b.heaps[kLargeZone], 2 * kMiB));
  EXPECT_NE(f.free_space.TakeFromBusiest(need), nullptr);
  f.Live(f.a, 2);
  f.IdleHole(f.b, 2);
  EXPECT_EQ(f.free_space.TakeFromBusiest(need), nullptr);
}

TEST(FreeSpace, HolesInCoarsePagesAreKeptFromTheFastPath) {
  CacheLayer f;
  Block* block = f.Grow({4});
  f.Grow({16});
  f.fit.nodes().JoinNext(block);
  block->holes = &f.a.heaps[kLargeZone];
  f.free_space.MakeHole(f.a, block);
  EXPECT_THAT(f.HolesOf(f.a), ElementsAre(f.Span(0, 4)));
  f.free_space.GiveUpCoarseHoles(f.a);
  EXPECT_THAT(f.HolesOf(f.a), ElementsAre(f.Span(0, 20)));
}

TEST(Retention, AWaiverLiftsARegistrationButNotACheckpoint) {
  LaneLayer f;
  Retention retention(f.rule, f.captures, /*registered=*/true);
  EXPECT_TRUE(retention.keeps_memory());
  const Retention::Waiver waiver(retention);
  EXPECT_FALSE(retention.keeps_memory());
  retention.AddCheckpoint();
  EXPECT_TRUE(retention.keeps_memory());
}

TEST(Retention, AnyCaptureDelaysReleaseButOnlyThePoolsOwnKeepsMemory) {
  CacheLayer f;
  f.captures.Expect();
  EXPECT_FALSE(f.retention.MayRelease());
  EXPECT_FALSE(f.retention.keeps_memory());
  ASSERT_OK(f.rule.Announce(1));
  EXPECT_TRUE(f.retention.keeps_memory());
}

}  // namespace
}  // namespace forebay::test
