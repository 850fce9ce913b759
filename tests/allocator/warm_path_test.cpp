// A program of its own, because it replaces operator new in order to count.
#include <cstdlib>
#include <new>
#include <random>

#include "tests/allocator/rig.h"

namespace {

size_t heap_allocations = 0;

void* CountedAllocation(size_t bytes, size_t alignment) {
  ++heap_allocations;
  void* block = std::aligned_alloc(alignment, forebay::RoundUp(bytes + 1, alignment));
  if (block == nullptr) throw std::bad_alloc();
  return block;
}

}  // namespace

// Not inlined, or GCC sees std::free meet operator new, and warns.
void* operator new(size_t bytes) { return CountedAllocation(bytes, alignof(std::max_align_t)); }
void* operator new(size_t bytes, std::align_val_t alignment) {
  return CountedAllocation(bytes, static_cast<size_t>(alignment));
}
[[gnu::noinline]] void operator delete(void* block) noexcept { std::free(block); }
[[gnu::noinline]] void operator delete(void* block, size_t) noexcept { std::free(block); }
[[gnu::noinline]] void operator delete(void* block, std::align_val_t) noexcept { std::free(block); }
[[gnu::noinline]] void operator delete(void* block, size_t, std::align_val_t) noexcept {
  std::free(block);
}

namespace forebay::test {
namespace {

class WarmPath : public ::testing::TestWithParam<const char*> {};
INSTANTIATE_TEST_SUITE_P(, WarmPath, kEveryLayout, NameOfOptions);

TEST_P(WarmPath, OneStreamMakesNoDriverCallAndNoHeapAllocation) {
  Rig rig(kUnlimited, GetParam());
  Stream stream = rig.NewStream();
  const auto pass = [&] {
    std::mt19937_64 random(3);
    std::array<void*, 100> live{};
    for (int step = 0; step < 3000; ++step) {
      void*& block = live[random() % live.size()];
      Check(forebay_free(block));
      const size_t most = kGiB >> (random() % 24);
      Check(forebay_allocate(rig.pool(), 1 + (random() % most), stream, &block));
    }
    for (void* block : live) Check(forebay_free(block));
  };
  const size_t when_cold = heap_allocations;
  for (int warming = 0; warming < 10; ++warming) pass();
  ASSERT_GT(heap_allocations, when_cold) << "the count should see the library's allocations";

  const uint64_t driver_calls = rig.counters().driver_calls;
  const size_t when_warm = heap_allocations;
  pass();
  EXPECT_EQ(heap_allocations, when_warm);
  EXPECT_EQ(rig.counters().driver_calls, driver_calls);
}

}  // namespace
}  // namespace forebay::test
