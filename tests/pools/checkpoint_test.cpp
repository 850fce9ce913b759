#include <random>

#include "tests/pools/fixture.h"

namespace forebay::test {
namespace {

using Checkpoints = DeviceTest;
using Live = std::map<void*, size_t>;

void Apply(const std::vector<Checkpoint::Change>& changes, Live& live) {
  for (const auto& [pointer, bytes, is_live] : changes) {
    EXPECT_NE(live.contains(pointer), is_live);
    if (is_live) {
      live[pointer] = bytes;
    } else {
      EXPECT_EQ(live.extract(pointer).mapped(), bytes);
    }
  }
}

void FreeAll(const Live& live) {
  for (const auto& [pointer, bytes] : live) Check(forebay_free(pointer));
}

TEST_P(Checkpoints, AnyEarlierStateComesBackExactly) {
  for (const char* options : {"backing=pages,limit=96MiB", "backing=pages,max_chunk_size=6MiB",
                              "backing=chunks", "fit=buddy"}) {
    SCOPED_TRACE(options);
    const Pool pool(device(), "tree", options);
    const std::array streams{Registered(), Registered(), Bare()};
    std::mt19937 random(1);
    Live live;
    std::vector<std::pair<Checkpoint, Live>> saved;
    for (int round = 0; round < 60; ++round) {
      for (int step = 0; step < 25; ++step) {
        void* pointer = nullptr;
        const size_t bytes =
            1 + random() % std::array{size_t{2000}, 200 * kKiB, 20 * kMiB}[random() % 3];
        if (random() % 16 < live.size()) {
          pointer =
              live.extract(std::next(live.begin(), static_cast<int>(random() % live.size()))).key();
          Check(forebay_free_on(pointer, streams[random() % 3]));
        } else if (forebay_allocate(pool.get(), bytes, streams[random() % 3], &pointer) ==
                   FOREBAY_OK) {
          live[pointer] = bytes;
        }
      }
      pool.trim();
      saved.emplace_back(Checkpoint(pool), live);
      const auto& [checkpoint, expected] = saved[random() % saved.size()];
      Apply(checkpoint.restore(), live);
      ASSERT_EQ(live, expected);
      ASSERT_EQ(Outcome(forebay_validate(pool.get())), "FOREBAY_OK: ");
      ASSERT_EQ(pool.stats().live_blocks, live.size());
    }
    if (std::string(options).ends_with("96MiB")) {
      EXPECT_GT(pool.stats().views_made, 0U);
    }
    FreeAll(live);
    EXPECT_FAILS(forebay_pool_destroy(pool.get()), FOREBAY_IN_USE, "a checkpoint");
  }
}

TEST_P(Checkpoints, MisuseIsNamed) {
  forebay_checkpoint* checkpoint = nullptr;
  EXPECT_FAILS(forebay_checkpoint_create(DefaultPool().get(), &checkpoint),
               FOREBAY_INVALID_ARGUMENT, "shared");
  const Pool pool = PagedPool("tree");
  Check(forebay_checkpoint_create(pool.get(), &checkpoint));
  const Buffer block(pool, 100);
  block.share();
  EXPECT_FAILS(forebay_checkpoint_restore(checkpoint, nullptr, nullptr), FOREBAY_IN_USE,
               "exported");
  pool.sleep();
  EXPECT_FAILS(forebay_checkpoint_restore(checkpoint, nullptr, nullptr), FOREBAY_ASLEEP, "tree");
  EXPECT_EQ(pool.stats().live_blocks, 1U);
  Check(forebay_checkpoint_destroy(checkpoint));
}

FOREBAY_RUN_ON(Checkpoints, "sim", "host", "cuda");

using GraphTrees = DeviceTest;

// A parent's output is freed in one child. The other child, recorded later, must find it live.
TEST_P(GraphTrees, ASecondChildIsRecordedFromItsParentsState) {
  const Pool pool(device(), "tree");
  forebay_stream stream = Registered();
  const Buffer result(DefaultPool(), kMiB, stream);
  const auto record = [&](const std::function<void()>& body) {
    const ScopedCapture announced(pool, stream);
    return Capture(stream, body);
  };
  void* activation = nullptr;
  const auto child = [&] {
    Fill(Buffer(DefaultPool(), kMiB, stream), 9, stream);
    Check(forebay_copy(device().get(), result.data(), device().get(), activation, kMiB, stream));
    Check(forebay_free(activation));
  };

  const Graph parent = record([&] {
    Check(forebay_allocate(DefaultPool().get(), kMiB, stream, &activation));
    Check(forebay_fill(device().get(), activation, 1, kMiB, stream));
  });
  const Checkpoint after_parent(pool);
  const Graph first = record(child);
  Live live;
  Apply(after_parent.restore(), live);
  EXPECT_EQ(live, (Live{{activation, kMiB}}));
  const Graph second = record(child);

  for (const Graph& graph : {first, second}) {
    Fill(result, 0, stream);
    Launch(parent, stream);
    Launch(graph, stream);
    EXPECT_EQ(Read(result), 1);
  }
  EXPECT_EQ(pool.stats().reserved_bytes, 2 * kMiB);
}

FOREBAY_RUN_ON(GraphTrees, "sim", "cuda");

}  // namespace
}  // namespace forebay::test
