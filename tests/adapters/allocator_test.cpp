#include "forebay/allocator.hpp"

#include <list>
#include <numeric>
#include <vector>

#include "tests/adapters/fixture.h"

namespace forebay {
namespace {

using StlAllocator = AdapterTest;
using Ints = std::vector<int, Allocator<int>>;

TEST_F(StlAllocator, AVectorGrowsInItsPoolAndLeavesNothing) {
  const Pool pool(host, "vectors");
  {
    Ints numbers(pool);
    for (int i = 0; i < 10'000; ++i) numbers.push_back(i);  // NOLINT: it is meant to grow
    EXPECT_EQ(std::accumulate(numbers.begin(), numbers.end(), 0), 49'995'000);
    EXPECT_EQ(pool.stats().requested_bytes, numbers.capacity() * sizeof(int));
  }
  EXPECT_EQ(pool.stats().live_blocks, 0);
}

TEST_F(StlAllocator, DefaultsToTheHost) {
  EXPECT_EQ(Allocator<int>().pool().get(), Pool(host).get());
}

TEST_F(StlAllocator, NodesComeFromTheSamePoolAndAreAligned) {
  struct alignas(4096) Page {};
  const Pool pool(host, "nodes");
  const Buffer unaligner(pool, 20'000);
  const std::list<Page, Allocator<Page>> pages(3, pool);
  for (const Page& page : pages) EXPECT_TRUE(IsAligned(&page, alignof(Page)));
  EXPECT_EQ(pool.stats().live_blocks, 1 + pages.size());
}

TEST_F(StlAllocator, ContentsKeepTheirPoolThroughAMove) {
  const Pool first(host, "first");
  const Pool second(host, "second");
  Ints from(100, 7, first);
  Ints to(second);
  const int* const data = from.data();
  to = std::move(from);
  EXPECT_EQ(to.data(), data);
  EXPECT_TRUE(to.get_allocator() == Allocator<char>(first));
  EXPECT_TRUE(to.get_allocator() != Allocator<char>(second));

  from.assign(5, 1);
  EXPECT_EQ(first.stats().live_blocks, 2);
}

TEST_F(StlAllocator, PinnedMemoryIsNotReusedUnderItsStreamsWork) {
  const Stream copy(gpu);
  const Allocator<int> pinned(Pool(gpu, FOREBAY_PINNED_MEMORY), copy.get());
  const auto send = [&] {
    Ints batch(kMiB, pinned);
    Use(batch.data(), kMiB * sizeof(int), copy.get());
    return reinterpret_cast<uintptr_t>(batch.data());
  };
  const std::vector in_flight = {send(), send()};
  EXPECT_NE(in_flight[0], in_flight[1]);
  copy.synchronize();
  EXPECT_THAT(in_flight, ::testing::Contains(send()));
}

TEST_F(StlAllocator, ThrowsTheStandardsExceptions) {
  const Allocator<int> allocator(Pool(host, "small", "limit=4MiB"));
  EXPECT_THROW(static_cast<void>(allocator.allocate(2 * kMiB)), std::bad_alloc);
  EXPECT_THROW(static_cast<void>(allocator.allocate(SIZE_MAX / 2)), std::bad_array_new_length);
}

}  // namespace
}  // namespace forebay
