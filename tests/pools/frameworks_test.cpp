// What a framework's adapter needs: totals, children, inherited scopes, and segments from outside.
#include "forebay/frameworks.h"

#include <thread>

#include "forebay/scopes.h"
#include "tests/pools/fixture.h"

namespace forebay::test {
namespace {

void Cache(const Pool& pool, size_t bytes) { const Buffer freed(pool, bytes); }

class Frameworks : public DeviceTest {
 protected:
  forebay_totals Totals() const {
    forebay_totals totals{};
    Check(forebay_get_totals(device().get(), FOREBAY_DEVICE_MEMORY, &totals, sizeof totals));
    return totals;
  }

  forebay_layout Layout() const {
    forebay_layout layout{};
    Check(forebay_get_layout(device().get(), FOREBAY_DEVICE_MEMORY, &layout, sizeof layout));
    return layout;
  }

  Pool ChildOf(const Pool& parent) const {
    forebay_pool_spec spec{};
    spec.name = "child";
    spec.parent = parent.get();
    return {device(), spec};
  }

  static forebay_pool* ScopedPool(const Pool& asked) {
    forebay_pool* pool = nullptr;
    Check(forebay_get_scoped_pool(asked.get(), &pool));
    return pool;
  }
};

TEST_P(Frameworks, TotalsSpanThePoolsAndOutlastThem) {
  const forebay_totals before = Totals();
  {
    const Pool chunks(device(), "chunks", "backing=chunks");
    const Pool pages = PagedPool("pages");
    const Buffer first(chunks, 4 * kMiB);
    const Buffer second(pages, (2 * kMiB) - 1);
    EXPECT_EQ(Totals().requested_bytes, (6 * kMiB) - 1);
    EXPECT_EQ(Totals().reserved_bytes, 6 * kMiB);
    EXPECT_EQ(Totals().absent_bytes, 0U);
    pages.sleep();
    EXPECT_EQ(Totals().live_bytes, 6 * kMiB);
    EXPECT_EQ(Totals().absent_bytes, 2 * kMiB);
    pages.wake();
  }
  const forebay_totals after = Totals();
  EXPECT_EQ(after.driver_allocations - before.driver_allocations, 2U);
  EXPECT_EQ(after.driver_frees - before.driver_frees, 2U);
  EXPECT_GT(after.host_waits, before.host_waits);
  EXPECT_EQ(after.retries, 0U);
}

TEST_P(Frameworks, ARequestThatFindsNoRoomIsOneRetry) {
  const Pool other = PagedPool("other");
  LeaveRoom(8 * kMiB);
  Cache(other, 8 * kMiB);
  const Buffer served(DefaultPool(), 8 * kMiB);
  EXPECT_EQ(Totals().retries, 1U);
  EXPECT_THROW(Buffer(DefaultPool(), 8 * kMiB), std::bad_alloc);
  EXPECT_EQ(Totals().retries, 2U);
}

TEST_P(Frameworks, SplitsAreTheFreeBytesThatATrimLeaves) {
  for (const char* options : {"backing=chunks", "backing=pages,page_size=2MiB"}) {
    const Pool pool(device(), "pool", options);
    Cache(pool, 16 * kMiB);
    EXPECT_EQ(Layout().splits, 0U);
    std::vector<Buffer> blocks;
    for (const size_t bytes : {3 * kMiB, 6 * kMiB, 3 * kMiB, kKiB})
      blocks.emplace_back(pool, bytes);
    blocks[1] = {};
    const forebay_layout layout = Layout();
    EXPECT_GT(layout.splits, 1U);
    pool.trim();
    EXPECT_EQ(layout.split_bytes, pool.stats().reserved_bytes - pool.stats().live_bytes) << options;

    uint64_t segments = 0;
    const auto count = [](void* sum, const forebay_segment*) { ++*static_cast<uint64_t*>(sum); };
    Check(forebay_visit_segments_of(pool.get(), count, &segments));
    EXPECT_EQ(Layout().segments, segments);
  }
}

TEST_P(Frameworks, MemoryInfoShowsTheLimitButNeitherTheCacheNorTheFrameworksOwn) {
  LeaveRoom(32 * kMiB);
  Check(forebay_set_framework_limit(device().get(), 16 * kMiB));
  const Pool named = PagedPool("named");
  Cache(named, 8 * kMiB);
  const auto shown = [&] {
    std::pair<size_t, size_t> bytes{512 * kMiB, 1024 * kMiB};
    Check(forebay_limit_memory_info(device().get(), &bytes.first, &bytes.second));
    return bytes;
  };
  EXPECT_EQ(shown(), std::pair(24 * kMiB, 32 * kMiB));
  device().trim();
  EXPECT_EQ(shown(), std::pair(32 * kMiB, 32 * kMiB));
  Check(forebay_set_framework_limit(device().get(), UINT64_MAX));
}

TEST_P(Frameworks, AChildSleepsAndWakesWithItsParentOrNotAtAll) {
  const Pool parent = PagedPool("parent");
  const Pool child = ChildOf(parent);
  const Buffer first(parent, 8 * kMiB);
  const Buffer second(child, 4 * kMiB);
  Fill(first, 1);
  Fill(second, 2);
  parent.sleep();
  EXPECT_EQ(Total().reserved_bytes, 0U);
  EXPECT_THROW(ChildOf(parent), Error);

  LeaveRoom(10 * kMiB);
  EXPECT_THROW(parent.wake(), std::bad_alloc);
  EXPECT_EQ(Total().reserved_bytes, 0U);
  LeaveRoom(12 * kMiB);
  parent.wake();
  EXPECT_EQ(Read(first), 1);
  EXPECT_EQ(Read(second), 2);
  EXPECT_THROW(ChildOf(child), Error);
}

TEST_P(Frameworks, AChildMayKeepItsContentsAloneAndIsNotLeftAsleep) {
  const Pool parent = PagedPool("parent");
  const Pool child = ChildOf(parent);
  const Buffer kept(child, 4 * kMiB);
  Fill(kept, 2);
  Check(forebay_pool_sleep(parent.get(), FOREBAY_KEEP_CHILDRENS_CONTENTS));
  EXPECT_FAILS(forebay_pool_destroy(parent.get()), FOREBAY_IN_USE, "wake");
  parent.wake();
  EXPECT_EQ(Read(kept), 2);
}

TEST_P(Frameworks, AChildThatCannotSleepKeepsItsParentAwake) {
  const Pool parent = PagedPool("parent");
  forebay_pool_spec spec{};
  spec.name = "child";
  spec.options = "backing=chunks";
  spec.parent = parent.get();
  const Pool child(device(), spec);
  const Buffer block(parent, 2 * kMiB);
  Fill(block, 3);
  EXPECT_EQ(forebay_pool_sleep(parent.get(), FOREBAY_DISCARD_CONTENTS), FOREBAY_UNIMPLEMENTED);
  EXPECT_EQ(Read(block), 3);
}

TEST_P(Frameworks, AChildOutlivesItsParent) {
  std::optional<Pool> parent = PagedPool("parent");
  forebay_pool* const handle = parent->get();
  const Pool child = ChildOf(*parent);
  const Buffer block(child, 2 * kMiB);
  parent.reset();
  const Pool later = PagedPool("later");
  EXPECT_NE(later.get(), handle);
  later.sleep();
  EXPECT_EQ(child.stats().reserved_bytes, 2 * kMiB);
}

TEST_P(Frameworks, AnotherThreadInheritsScopesUntilTheyEnd) {
  const Pool pool = PagedPool("scoped");
  forebay_scope* inherited = nullptr;
  Check(forebay_inherited_scope(&inherited));
  EXPECT_EQ(inherited, nullptr);

  forebay_scope* own = nullptr;
  Check(forebay_pool_scope(pool.get(), &own));
  Check(forebay_scope_attach(own));
  Check(forebay_inherited_scope(&inherited));
  const Pool shared = DefaultPool();
  const auto on_another_thread = [&] {
    std::vector<forebay_pool*> seen;
    std::thread([&] {
      Check(forebay_scope_attach(inherited));
      seen.push_back(ScopedPool(shared));
      Check(forebay_scope_detach(inherited));
      seen.push_back(ScopedPool(shared));
    }).join();
    return seen;
  };
  EXPECT_THAT(on_another_thread(), ElementsAre(pool.get(), shared.get()));
  Check(forebay_scope_destroy(own));
  EXPECT_THAT(on_another_thread(), ElementsAre(shared.get(), shared.get()));
  Check(forebay_scope_destroy(inherited));
}

TEST_P(Frameworks, NotYetFailsARequestAtOnceAndCostsNobodyTheirCache) {
  struct Source {
    void* segment = FOREBAY_NOT_YET;  // NOLINT(performance-no-int-to-ptr): as MAP_FAILED is
    size_t wanted = 0;
  } source;
  forebay_pool_spec spec{};
  spec.name = "fetched";
  spec.context = &source;
  spec.allocate = [](void* context, size_t bytes) {
    static_cast<Source*>(context)->wanted = bytes;
    return static_cast<Source*>(context)->segment;
  };
  spec.deallocate = [](void*, void* segment, size_t) { std::free(segment); };
  const Pool pool(device(), spec);
  Cache(DefaultPool(), 4 * kMiB);
  const uint64_t cached = DefaultPool().stats().reserved_bytes;

  void* block = nullptr;
  EXPECT_EQ(forebay_allocate(pool.get(), 4 * kMiB, nullptr, &block), FOREBAY_REFUSED);
  EXPECT_EQ(DefaultPool().stats().reserved_bytes, cached);
  EXPECT_EQ(pool.stats().failed_allocations, 0U);
  source.segment = std::aligned_alloc(2 * kMiB, source.wanted);
  EXPECT_EQ(Buffer(pool, 4 * kMiB).data(), source.segment);
}

FOREBAY_RUN_ON(Frameworks, "sim");

}  // namespace
}  // namespace forebay::test
