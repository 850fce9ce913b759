#include "allocator/service/served_device.h"
#include "allocator/service/shortfall.h"
#include "tests/allocator/parts/layers.h"

namespace forebay::test {
namespace {

using ::testing::Pair;

// A device's parts, with no service around them.
struct ServiceLayer : DeviceLayer {
  explicit ServiceLayer(Given chosen = {}) : DeviceLayer(chosen) {}
  ~ServiceLayer() {
    for (const auto& context : contexts) context->DestroyPools();
  }

  // Another device on the same GPU.
  ServedDevice& NewContext() {
    return *contexts.emplace_back(ServedDevice::Make(sim, nullptr, {++last_id, gpu_id}, gpu));
  }
  ServedPool& DefaultPool() { return *Must(device.registry().DefaultPool()); }
  ServedPool& NewPool(const char* options = nullptr) {
    forebay_pool_spec own = spec;
    own.options = options;
    return *Must(device.registry().Create(own));
  }

  static Address Allocate(ServedPool& served, size_t size, Stream stream = nullptr) {
    return Must(served.outer().Allocate({.bytes = size * kMiB, .stream = stream}));
  }
  static void Cache(ServedPool& served, size_t size) {
    EXPECT_OK(served.outer().Free(Allocate(served, size), std::nullopt));
  }

  static inline uint64_t last_id = 0;
  const uint64_t gpu_id = ++last_id;
  const std::shared_ptr<SharedGpu> gpu = std::make_shared<SharedGpu>();
  std::vector<std::shared_ptr<ServedDevice>> contexts;
  ServedDevice& device = NewContext();
};

std::vector<ServedPool*> Plain(const Pools& pools) {
  std::vector<ServedPool*> plain;
  for (const SharedPool& served : pools) plain.push_back(served.get());
  return plain;
}

TEST(PoolTable, ADeviceSeesItsOwnPoolsAndThoseOfOtherContextsThatHoldMemory) {
  ServiceLayer f;
  ServedPool& foreign = *Must(f.NewContext().registry().DefaultPool());
  ServedPool& named = f.NewPool();
  ServedPool& own = f.DefaultPool();
  EXPECT_THAT(Plain(PoolTable::Get().All()), ElementsAre(&own, &named, &foreign));
  const DevicePools pools = f.device.pools();
  EXPECT_THAT(Plain(pools.OnGpu(FOREBAY_DEVICE_MEMORY)), ElementsAre(&own, &named));
  ServiceLayer::Cache(foreign, 2);
  EXPECT_THAT(Plain(pools.OnGpu(FOREBAY_DEVICE_MEMORY)), ElementsAre(&own, &named, &foreign));
  EXPECT_THAT(Plain(pools.Own()), ElementsAre(&own, &named));
  EXPECT_THAT(pools.Own(FOREBAY_PINNED_MEMORY), IsEmpty());
}

TEST(DeviceOptions, TheUsersBeatSuggestionsAndTheFirstPoolFixesThem) {
  ServiceLayer f;
  DeviceOptions& options = f.device.options();
  ASSERT_OK(options.Configure("extra_padding=256"));
  EXPECT_THAT(options.Configure("extra_padding=512,fit=worst"),
              FailsWith(FOREBAY_BAD_OPTION, "fit"));
  ASSERT_OK(options.Suggest("extra_padding=1024,views=off"));
  EXPECT_EQ(f.DefaultPool().settings().padding, 256);
  EXPECT_FALSE(f.DefaultPool().settings().views);
  EXPECT_THAT(options.Configure("views=on"), FailsWith(FOREBAY_IN_USE, "already has a pool"));
}

TEST(Shortfall, IsWhatOthersMustFreeOnceTheProcessHasUsedItsOwnCache) {
  ServiceLayer f({.capacity = 100});
  ASSERT_OK(f.device.options().Configure("headroom=4MiB"));
  Pool& pool = f.DefaultPool().pool();
  ServiceLayer::Cache(f.DefaultPool(), 10);
  const Address of_others = Must(f.sim.Allocate(88 * kMiB));
  const auto of = [&](size_t size, OtherRoom other = {}) {
    const Shortfall shortfall = ShortfallOf(pool, {.bytes = size * kMiB}, other);
    return std::pair(shortfall.bytes / kMiB, shortfall.dispensable / kMiB);
  };
  EXPECT_THAT(of(30), Pair(22, 0));
  EXPECT_THAT(of(30, {.idle = 6 * kMiB}), Pair(16, 0));
  EXPECT_THAT(of(98), Pair(0, 0));  // even alone it would not fit
  EXPECT_THAT(of(98, {.overflow = 6 * kMiB}), Pair(88, 4));
  ASSERT_OK(f.device.limit().Set(20 * kMiB));
  EXPECT_THAT(of(30), Pair(0, 0));
  EXPECT_THAT(of(30, {.overflow = 10 * kMiB}), Pair(12, 0));
  EXPECT_OK(f.sim.Free(At(of_others, 88 * kMiB)));
}

TEST(Shortfall, CoversTheWholeOfASizedStep) {
  ServiceLayer f({.capacity = 100});
  ASSERT_OK(f.device.options().Configure("initial_gpu_memory_in_mb=60"));
  const Address of_others = Must(f.sim.Allocate(90 * kMiB));
  EXPECT_EQ(ShortfallOf(f.DefaultPool().pool(), {.bytes = kMiB}, {}).bytes, 50 * kMiB);
  EXPECT_OK(f.sim.Free(At(of_others, 90 * kMiB)));
}

TEST(Shortfall, ThereIsNoneForACallOfTheDriversThatCannotLackDeviceMemory) {
  const MemoryInfo memory{80 * kGiB, 40 * kGiB};
  for (const size_t bytes : {size_t{0}, kGiB, 81 * kGiB}) {
    EXPECT_EQ(ShortfallOfDriver(memory, bytes, 2 * kMiB), Shortfall()) << bytes;
  }
  EXPECT_EQ(ShortfallOfDriver(memory, 41 * kGiB, 2 * kMiB).bytes, kGiB);
  EXPECT_GT(ShortfallOfDriver(std::nullopt, 0, 2 * kMiB).doubt, 0);
}

TEST(StreamRegistry, TellsPoolsPresentAndFuture) {
  ServiceLayer f;
  Stream stream = f.NewStream();
  ServedPool& present = f.NewPool();
  ASSERT_OK(f.device.streams().Register(stream));
  ServedPool& future = f.NewPool();
  for (ServedPool* served : {&present, &future}) {
    ServiceLayer::Allocate(*served, 2, stream);
    EXPECT_NE(served->pool().FindOpenLane(stream), nullptr);
  }
  EXPECT_TRUE(f.device.streams().Unregister(stream));
  EXPECT_EQ(present.pool().FindOpenLane(stream), nullptr);
  EXPECT_EQ(future.pool().FindOpenLane(stream), nullptr);
}

TEST(StreamRegistry, UnregistersOnlyAStreamThatHasBrokenItsPromise) {
  ServiceLayer f;
  StreamRegistry& streams = f.device.streams();
  Stream faithful = f.NewStream();
  Stream captured = f.NewStream();
  for (Stream stream : {faithful, captured}) ASSERT_OK(streams.Register(stream));
  ASSERT_OK(f.sim.BeginCapture(captured, {}));
  streams.CheckPromises(/*abort_on_report=*/false);
  EXPECT_FALSE(streams.Unregister(captured));
  EXPECT_TRUE(streams.Unregister(faithful));
}

TEST(PeerAccess, OpensWhatIsMappedAlreadyAndWhatLaterPoolsMap) {
  ServiceLayer peer({.real_bytes = true});
  ServiceLayer f({.real_bytes = true});
  const Address earlier = ServiceLayer::Allocate(f.NewPool(), 2);
  ASSERT_OK(f.device.peers().Admit(peer.device.ShareDevice()));
  const Address later = ServiceLayer::Allocate(f.NewPool(), 2);
  EXPECT_OK(peer.sim.CopyWithin(later, earlier, 64, nullptr));
  EXPECT_OK(peer.sim.Synchronize());
}

// One page has gone through two pools to a third during a capture, which is now over.
struct StaleMappings : ::testing::Test {
  void SetUp() override {
    ServiceLayer::Cache(first, 2);
    first.pool().PrepareForCapture();
    f.device.captures().Expect();
    ASSERT_OK(second.pool().Adopt(first.pool().Surrender(2 * kMiB, SIZE_MAX), {2 * kMiB}));
    ASSERT_OK(last.pool().Adopt(second.pool().Surrender(2 * kMiB, SIZE_MAX), {2 * kMiB}));
    ASSERT_EQ(f.sim.resources().mappings, 3);
    ASSERT_OK(f.device.captures().StopExpecting());
  }

  ServiceLayer f;
  ServedPool& first = f.NewPool();
  ServedPool& second = f.NewPool();
  ServedPool& last = f.NewPool();
};

TEST_F(StaleMappings, DoNotKeepAPageThatIsGivenToAnotherJob) {
  EXPECT_EQ(last.pool().Give(2 * kMiB).bytes, 2 * kMiB);
  EXPECT_EQ(f.HeldOnDevice(), 0);
  EXPECT_OK(first.outer().Trim(0));
  EXPECT_OK(second.outer().Trim(0));
}

TEST_F(StaleMappings, DoNotKeepAPageOfAPoolThatSleeps) {
  ServiceLayer::Allocate(last, 2);
  ASSERT_OK(last.outer().Sleep(FOREBAY_DISCARD_CONTENTS));
  EXPECT_EQ(f.HeldOnDevice(), 0);
}

TEST_F(StaleMappings, AreNotUnmappedAgainOnceTheirPoolHasMovedOn) {
  ServiceLayer::Allocate(first, 2);
  ASSERT_OK(f.device.registry().Destroy(second));
  ASSERT_OK(last.outer().Trim(0));
  EXPECT_EQ(f.sim.resources().mappings, 1);
  EXPECT_EQ(f.HeldOnDevice(), 2);
}

// A pool has given one page away during a capture, which has left an unmap in its queue.
struct AfterAHandover : ::testing::Test {
  void SetUp() override {
    ServiceLayer::Cache(donor, 100);
    direct = ServiceLayer::Allocate(donor, 200);
    donor.pool().PrepareForCapture();
    f.device.captures().Expect();
    ASSERT_OK(other.pool().Adopt(donor.pool().Surrender(2 * kMiB, SIZE_MAX), {2 * kMiB}));
    ASSERT_OK(f.device.captures().StopExpecting());
    ASSERT_EQ(donor.held(), 298 * kMiB);
  }

  ServiceLayer f;
  ServedPool& donor = f.NewPool("page_size=2MiB,max_chunk_size=128MiB");
  ServedPool& other = f.NewPool();
  Address direct = 0;
};

TEST_F(AfterAHandover, AResetGivesEverythingBack) {
  donor.outer().Reset(/*kept=*/1);
  EXPECT_EQ(f.HeldOnDevice(), 2);
}

TEST_F(AfterAHandover, ATrimGivesBackNoMoreThanItMust) {
  ASSERT_OK(donor.outer().Trim(260 * kMiB));
  EXPECT_EQ(donor.held(), 260 * kMiB);
}

TEST_F(AfterAHandover, ADirectBlockGoesStraightBack) {
  ASSERT_OK(donor.outer().Free(direct, std::nullopt));
  EXPECT_EQ(f.HeldOnDevice(), 100);
}

TEST(PoolRegistry, APoolIsDestroyedOnlyWhenNothingInItIsLive) {
  ServiceLayer f;
  PoolRegistry& registry = f.device.registry();
  ServedPool& named = f.NewPool();
  const Address block = ServiceLayer::Allocate(named, 2);
  EXPECT_THAT(registry.Destroy(f.DefaultPool()), FailsWith(FOREBAY_INVALID_ARGUMENT, "shared"));
  EXPECT_THAT(registry.Destroy(named), FailsWith(FOREBAY_IN_USE, "live"));
  ASSERT_OK(named.outer().Free(block, std::nullopt));
  EXPECT_OK(registry.Destroy(named));
  EXPECT_EQ(f.HeldOnDevice(), 0);
}

TEST(PoolRegistry, APoolThatCannotGoYetIsAnOrphanUntilItCan) {
  ServiceLayer f;
  PoolRegistry& registry = f.device.registry();
  ServedPool& named = f.NewPool();
  f.device.captures().Expect();
  ASSERT_OK(registry.Destroy(named));
  ASSERT_OK(registry.ReapOrphans());
  EXPECT_THAT(Plain(registry.Orphans()), ElementsAre(&named));
  ASSERT_OK(f.device.captures().StopExpecting());
  ASSERT_OK(registry.ReapOrphans());
  EXPECT_THAT(Plain(f.device.pools().Own()), ElementsAre(&f.DefaultPool()));
}

TEST(Reclaimer, TakesOtherPoolsIdleMemoryBeforeItAsksTheUser) {
  ServiceLayer f({.capacity = 64});
  ServiceLayer::Cache(f.NewPool(), 64);
  int asked = 0;
  const auto free_nothing = [](void* count, size_t /*bytes*/) {
    ++*static_cast<int*>(count);
    return 0;
  };
  f.DefaultPool().AddCallback({free_nothing, &asked});
  const auto allocate = [&] { return f.device.reclaimer().Allocate(f.DefaultPool(), {40 * kMiB}); };
  EXPECT_OK(allocate());
  EXPECT_EQ(asked, 0);
  EXPECT_THAT(allocate(), FailsWith(FOREBAY_OUT_OF_MEMORY, "40.00 MiB"));
  EXPECT_EQ(asked, 1);
}

TEST(DeviceLimit, ALowerOneTrimsOrElseChangesNothing) {
  ServiceLayer f;
  DeviceLimit& limit = f.device.limit();
  ServiceLayer::Allocate(f.DefaultPool(), 16);
  ServiceLayer::Cache(f.NewPool(), 64);
  ASSERT_OK(limit.Set(32 * kMiB));
  EXPECT_EQ(f.HeldOnDevice(), 32);
  EXPECT_THAT(limit.Set(8 * kMiB), FailsWith(FOREBAY_IN_USE, "live blocks"));
  EXPECT_EQ(Must(limit.AsTheProgramSeesIt(Must(f.sim.Memory()))).total, 32 * kMiB);
}

TEST(DeviceLimit, CountsChargesAndOtherContextsAndShowsIdleMemoryAsFree) {
  ServiceLayer f;
  DeviceLimit& limit = f.device.limit();
  ASSERT_OK(limit.Set(64 * kMiB));
  ASSERT_OK(limit.Charge(8 * kMiB));
  ServiceLayer::Allocate(*Must(f.NewContext().registry().DefaultPool()), 16);
  ServiceLayer::Cache(f.DefaultPool(), 32);
  EXPECT_EQ(Must(limit.AsTheProgramSeesIt(Must(f.sim.Memory()))).free, 40 * kMiB);
  EXPECT_THAT(limit.Charge(42 * kMiB), FailsWith(FOREBAY_OUT_OF_MEMORY, "limit"));
  EXPECT_OK(limit.Charge(40 * kMiB));
}

// Captures a graph, and returns it with the pool that would have served it.
std::pair<Graphs::Graph, ServedPool*> CaptureOn(ServiceLayer& f, Stream stream) {
  EXPECT_OK(f.sim.BeginCapture(stream, {}));
  ServedPool* served = Must(f.device.router().PoolFor(stream)).get();
  return {Must(f.sim.EndCapture(stream)), served};
}

TEST(CaptureRouter, AnAnnouncedCaptureGoesToItsPool) {
  ServiceLayer f;
  CaptureRouter& router = f.device.router();
  ServedPool& named = f.NewPool();
  Stream stream = f.NewStream();
  ASSERT_OK(router.Announce(named, stream));
  EXPECT_EQ(Must(router.PoolFor(stream)), nullptr);
  const auto [graph, served] = CaptureOn(f, stream);
  EXPECT_EQ(served, &named);
  EXPECT_OK(router.Conclude(named));
  EXPECT_OK(f.sim.DestroyGraph(graph));
}

TEST(CaptureRouter, AnyOtherGetsAPoolOfItsOwnWhichServesAgainWhenTheGraphIsGone) {
  ServiceLayer f;
  f.DefaultPool();
  Stream stream = f.NewStream();
  const auto [first, first_pool] = CaptureOn(f, stream);
  const auto [second, second_pool] = CaptureOn(f, stream);
  EXPECT_NE(second_pool, first_pool);
  ASSERT_OK(f.sim.DestroyGraph(first));
  const auto [third, third_pool] = CaptureOn(f, stream);
  EXPECT_EQ(third_pool, first_pool);
  for (const Graphs::Graph graph : {second, third}) EXPECT_OK(f.sim.DestroyGraph(graph));
}

}  // namespace
}  // namespace forebay::test
