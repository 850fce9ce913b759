#include "forebay/jemalloc.hpp"

#include <algorithm>
#include <random>
#include <span>
#include <thread>
#include <vector>

#include "tests/adapters/fixture.h"

namespace forebay {
namespace {

using Jemalloc = AdapterTest;

std::span<char> NewObject(const JemallocArena& arena, size_t bytes, int flags = 0) {
  return {static_cast<char*>(mallocx(bytes, arena.flags() | flags)), bytes};
}

bool IsAll(std::span<char> object, char value) {
  return object[0] == value && std::memcmp(object.data(), &object[1], object.size() - 1) == 0;
}

void Command(const JemallocArena& arena, const std::string& name) {
  const std::string command = "arena." + std::to_string(arena.index()) + "." + name;
  ASSERT_EQ(mallctl(command.c_str(), nullptr, nullptr, nullptr, 0), 0);
}

TEST_F(Jemalloc, ObjectsArePinnedMemoryWhichGoesBackWithTheArena) {
  const Pool pinned(gpu, FOREBAY_PINNED_MEMORY);
  const JemallocArena arena(pinned);
  for (const size_t bytes : {size_t{24}, size_t{5000}, 32 * kMiB}) {
    char* const object = NewObject(arena, bytes).data();
    ASSERT_NE(object, nullptr);
    // Forebay tells its own live memory from any other, and frees nothing here.
    EXPECT_EQ(forebay_free(object + 1), FOREBAY_INTERIOR_POINTER);
  }
  EXPECT_GE(pinned.stats().live_bytes, 32 * kMiB);
}

TEST_F(Jemalloc, ZeroesAndAlignsMemoryThatThePoolHasUsedBefore) {
  const Pool pool(host, "dirty");
  std::memset(Buffer(pool, 64 * kMiB).data(), 0xff, 64 * kMiB);
  const JemallocArena arena(pool);
  const std::span object = NewObject(arena, 3 * kMiB, MALLOCX_ZERO | MALLOCX_ALIGN(4 * kMiB));
  ASSERT_NE(object.data(), nullptr);
  EXPECT_TRUE(IsAligned(object.data(), 4 * kMiB));
  EXPECT_TRUE(IsAll(object, 0));
  EXPECT_EQ(pool.stats().reserved_bytes, 64 * kMiB);
}

TEST_F(Jemalloc, NoObjectSpansTwoOfThePoolsBlocks) {
  const Pool pool(host, "adjoining");
  {
    const Buffer one_chunk(pool, 128 * kMiB);
  }
  const JemallocArena arena(pool);
  std::vector<char*> objects(16);
  for (char*& object : objects) object = NewObject(arena, kMiB).data();
  for (char* object : objects) dallocx(object, arena.flags());
  Command(arena, "purge");

  // Only by joining blocks could jemalloc serve this from what it has.
  const uint64_t before = pool.stats().allocations;
  ASSERT_NE(NewObject(arena, 12 * kMiB).data(), nullptr);
  EXPECT_GT(pool.stats().allocations, before);
}

TEST_F(Jemalloc, AFullPoolGivesNullAndTheArenaGoesOn) {
  const JemallocArena arena(Pool(host, "small", "limit=16MiB"));
  EXPECT_EQ(NewObject(arena, 32 * kMiB).data(), nullptr);
  EXPECT_NE(NewObject(arena, kMiB).data(), nullptr);
}

TEST_F(Jemalloc, APoolWithNoRoomForTheArenaSaysWhy) {
  EXPECT_THAT([&] { JemallocArena(Pool(host, "tiny", "limit=1MiB")); },
              ::testing::ThrowsMessage<std::bad_alloc>(::testing::HasSubstr("limit")));
}

TEST_F(Jemalloc, ThreadsKeepTheirBytesThroughPurges) {
  const JemallocArena arena(Pool(host, "shared"));
  const auto churn = [&](char mark) {
    std::mt19937 random(mark);
    std::vector<std::span<char>> objects(32);
    for (int step = 1; step <= 2000; ++step) {
      std::span<char>& object = objects[random() % objects.size()];
      if (!object.empty()) {
        ASSERT_TRUE(IsAll(object, mark));
        dallocx(object.data(), arena.flags());
      }
      object = NewObject(arena, 2 + (random() % (size_t{2} << (random() % 21))));
      ASSERT_NE(object.data(), nullptr);
      std::memset(object.data(), mark, object.size());
      if (step % 100 == 0) Command(arena, "purge");
    }
  };
  const std::jthread other(churn, 'a');
  churn('b');
}

}  // namespace
}  // namespace forebay
