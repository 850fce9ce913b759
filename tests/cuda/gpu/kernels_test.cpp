// Stream order and views under kernels that write and verify the memory, through the C interface.

#include <gtest/gtest.h>

#include <array>
#include <deque>
#include <random>
#include <vector>

#include "tests/cuda/gpu/harness.h"
#include "tests/cuda/public_api.h"

namespace forebay::cuda {
namespace {

// Far longer than the host takes to free, allocate and launch.
constexpr std::chrono::milliseconds kDelay{250};
constexpr size_t kBlock = 64 * kMiB;

enum class Streams { kRegistered, kBare };

class WithKernels : public testing::Test {
 protected:
  void TearDown() override {
    for (Stream stream : streams_) Check(forebay_stream_destroy(device, stream));
  }

  Stream NewStream(Streams kind = Streams::kRegistered) {
    return streams_.emplace_back(kind == Streams::kBare ? Check(gpu.device().CreateStream(0))
                                                        : CreateRegisteredStream(device));
  }

  // Leaves `reader` about to verify a block that `owner` allocated and wrote.
  void* StartSlowRead(const Pool& pool, Stream owner, Stream reader) {
    void* block = pool.Allocate(kBlock, owner);
    gpu.WritePattern(block, kBlock, 1, owner);
    gpu.Order(owner, reader);
    gpu.Spin(kDelay, reader);
    gpu.ExpectPattern(block, kBlock, 1, reader);
    return block;
  }

  void* OverwriteNextBlock(const Pool& pool, Stream stream) {
    void* block = pool.Allocate(kBlock, stream);
    gpu.WritePattern(block, kBlock, 2, stream);
    Check(forebay_free_on(block, stream));
    return block;
  }

  Harness& gpu = Harness::Get();
  forebay_device* device = FindDevice("cuda:0");

 private:
  std::vector<Stream> streams_;
};

using CrossStreamControl = WithKernels;

// If this finds nothing, the tests below could not find anything either.
TEST_F(CrossStreamControl, WithoutRecordStreamTheReaderSeesCorruption) {
  const Pool pool(device);
  Stream owner = NewStream();
  void* block = StartSlowRead(pool, owner, NewStream());
  Check(forebay_free(block));
  EXPECT_EQ(OverwriteNextBlock(pool, owner), block);
  EXPECT_GT(gpu.TakeMismatches(), 0U);
}

class CrossStream : public WithKernels, public testing::WithParamInterface<Streams> {
 protected:
  Stream owner = NewStream(GetParam());
  Stream other = NewStream(GetParam());
};

TEST_P(CrossStream, RecordStreamProtectsASlowReader) {
  const Pool pool(device);
  void* block = StartSlowRead(pool, owner, other);
  Check(forebay_record_stream(block, other));
  Check(forebay_free(block));
  OverwriteNextBlock(pool, owner);
  EXPECT_EQ(gpu.TakeMismatches(), 0U);
}

TEST_P(CrossStream, AtTheLimitTheNextOwnerWaitsForTheReader) {
  const Pool pool(device, "limit=64MiB");
  void* block = StartSlowRead(pool, owner, other);
  Check(forebay_free_on(block, other));
  OverwriteNextBlock(pool, owner);
  EXPECT_EQ(gpu.TakeMismatches(), 0U);
  EXPECT_EQ(pool.stats().peak_reserved_bytes, kBlock);
}

TEST_P(CrossStream, AnotherStreamWaitsForTheOwnersQueuedWork) {
  const Pool pool(device, "limit=64MiB");
  Check(forebay_free_on(StartSlowRead(pool, owner, owner), owner));
  OverwriteNextBlock(pool, other);
  EXPECT_EQ(gpu.TakeMismatches(), 0U);
  EXPECT_EQ(pool.stats().peak_reserved_bytes, kBlock);
}

TEST_P(CrossStream, RandomHandOversUnderALimitCorruptNothing) {
  struct Block {
    void* pointer;
    size_t bytes;
    uint32_t seed;
    Stream owner;
  };
  const Pool pool(device, "limit=256MiB");
  const std::array<Stream, 3> streams = {owner, other, NewStream(GetParam())};
  const int rounds = gpu.is_stand_in() ? 300 : 20000;
  std::mt19937 random(1);
  std::deque<Block> live;

  const auto retire_oldest = [&] {
    const Block block = live.front();
    live.pop_front();
    Stream reader = streams[random() % streams.size()];
    gpu.Order(block.owner, reader);
    gpu.Spin(std::chrono::microseconds(random() % 200), reader);
    gpu.ExpectPattern(block.pointer, block.bytes, block.seed, reader);
    Check(forebay_free_on(block.pointer, reader));
  };
  for (int round = 0; round < rounds; ++round) {
    const size_t bytes = (512 + random() % 512) << (random() % 15);  // up to 16 MiB
    Stream stream = streams[random() % streams.size()];
    const auto seed = static_cast<uint32_t>(random());
    live.push_back({pool.Allocate(bytes, stream), bytes, seed, stream});
    gpu.WritePattern(live.back().pointer, bytes, seed, stream);
    if (live.size() == 6) retire_oldest();
  }
  while (!live.empty()) retire_oldest();

  EXPECT_EQ(gpu.TakeMismatches(), 0U);
  EXPECT_EQ(forebay_validate(pool.get()), FOREBAY_OK) << forebay_last_error();
}

INSTANTIATE_TEST_SUITE_P(, CrossStream, testing::Values(Streams::kRegistered, Streams::kBare),
                         [](const auto& test) {
                           return test.param == Streams::kBare ? "Bare" : "Registered";
                         });

class Views : public WithKernels {
 protected:
  static constexpr size_t kView = 3 * kBlock;

  // Fills a pool to its limit and frees every other block, so that only a view can serve kView.
  void SetUp() override {
    if (!gpu.device().virtual_memory().ok()) GTEST_SKIP() << "this GPU has no virtual memory";
    pool = std::make_unique<Pool>(device, "backing=pages,limit=640MiB");
    std::array<void*, 10> blocks{};
    for (void*& block : blocks) block = pool->Allocate(kBlock, stream);
    for (size_t i = 0; i < blocks.size(); i += 2) {
      Check(forebay_free(blocks[i]));
      gpu.WritePattern(neighbours_.emplace_back(blocks[i + 1]), kBlock, 7, stream);
    }
  }

  void TearDown() override {
    for (void* block : neighbours_) {
      gpu.ExpectPattern(block, kBlock, 7, stream);
      Check(forebay_free(block));
    }
    EXPECT_EQ(gpu.TakeMismatches(), 0U) << "a neighbour of the view was overwritten";
    WithKernels::TearDown();
  }

  Stream stream = NewStream();
  std::unique_ptr<Pool> pool;

 private:
  std::vector<void*> neighbours_;
};

TEST_F(Views, KernelsWriteAndReadThroughAView) {
  void* view = pool->Allocate(kView, stream);
  EXPECT_EQ(pool->stats().views_made, 1U);
  gpu.WritePattern(view, kView, 1, stream);
  gpu.ExpectPattern(view, kView, 1, stream);
  EXPECT_EQ(gpu.TakeMismatches(), 0U);

  gpu.ExpectPattern(view, kView, 2, stream);
  EXPECT_GT(gpu.TakeMismatches(), 0U) << "the kernel cannot tell a wrong pattern";
  Check(forebay_free(view));
}

// A write through one address must not land after a later kernel's write through the other.
TEST_F(Views, PagesAlternateBetweenAViewAndTheirFirstMappingWithNoWait) {
  const uint32_t rounds = gpu.is_stand_in() ? 3 : 500;
  for (uint32_t round = 0; round < rounds; ++round) {
    void* view = pool->Allocate(kView, stream);
    gpu.WritePattern(view, kView, round, stream);
    gpu.ExpectPattern(view, kView, round, stream);
    gpu.WritePattern(view, kView, ~round, stream);
    Check(forebay_free(view));

    std::array<void*, 5> holes{};
    for (void*& hole : holes) {
      hole = pool->Allocate(kBlock, stream);
      gpu.WritePattern(hole, kBlock, round + 1, stream);
    }
    for (void* hole : holes) {
      gpu.ExpectPattern(hole, kBlock, round + 1, stream);
      gpu.WritePattern(hole, kBlock, ~round, stream);
      Check(forebay_free(hole));
    }
  }
  EXPECT_EQ(gpu.TakeMismatches(), 0U);
  EXPECT_EQ(pool->stats().views_made, 1U);
  EXPECT_EQ(pool->stats().host_waits, 0U);
}

TEST_F(Views, ATrimUnmapsAViewOnlyAfterItsKernelsHaveRun) {
  void* view = pool->Allocate(kView, stream);
  gpu.Spin(kDelay, stream);
  gpu.WritePattern(view, kView, 1, stream);
  gpu.ExpectPattern(view, kView, 1, stream);
  Check(forebay_free(view));
  Check(forebay_trim(pool->get(), 0));
  EXPECT_EQ(pool->stats().views, 0U);
  EXPECT_EQ(gpu.TakeMismatches(), 0U);
}

}  // namespace
}  // namespace forebay::cuda
