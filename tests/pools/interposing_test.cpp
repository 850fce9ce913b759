// What the library offers an interposer. tests/preload has the interposer itself.
#include "forebay/interposing.h"

#include "tests/pools/fixture.h"

namespace forebay::test {
namespace {

class Interposing : public DeviceTest {
 protected:
  static void* Tagged(const Pool& pool, size_t bytes, forebay_tag tag) {
    forebay_tag outer = 0;
    Check(forebay_set_tag(tag, &outer));
    void* pointer = nullptr;
    const forebay_status status = forebay_allocate(pool.get(), bytes, nullptr, &pointer);
    Check(forebay_set_tag(outer, nullptr));
    Check(status);
    return pointer;
  }

  static forebay_tag TagNamed(const char* name) {
    forebay_tag tag = 0;
    Check(forebay_find_tag(name, &tag));
    return tag;
  }
};

TEST_P(Interposing, AnyByteLeadsToItsBlock) {
  const forebay_tag tag = TagNamed("found");
  for (const char* options : {"backing=pages", "backing=chunks", "fit=buddy", "debug=on"}) {
    const Pool pool(device(), "searched", options);
    std::vector<std::pair<char*, size_t>> blocks;
    for (const size_t bytes :
         {size_t{1}, size_t{700}, size_t{700}, 70 * kKiB, 9 * kMiB + 1, kMiB}) {
      blocks.emplace_back(static_cast<char*>(Tagged(pool, bytes, tag)), bytes);
    }
    forebay_block found{};
    for (const auto& [start, bytes] : blocks) {
      for (const size_t offset : {size_t{0}, bytes / 2, bytes - 1}) {
        Check(forebay_find_block(start + offset, &found));
        EXPECT_EQ(std::tuple(found.address, found.bytes, found.tag),
                  std::tuple(static_cast<void*>(start), bytes, tag))
            << options << ", byte " << offset;
      }
    }
    for (const auto& [start, bytes] : blocks) {
      Check(forebay_free(start));
      EXPECT_FAILS(forebay_find_block(start, &found), FOREBAY_DOUBLE_FREE, "no live block");
    }
    EXPECT_FAILS(forebay_find_block(&found, &found), FOREBAY_FOREIGN_POINTER, "not in memory");
  }
}

TEST_P(Interposing, AGraphsFreedBlockKeepsItsExtentAndItsHandle) {
  if (On("host")) GTEST_SKIP() << "the host has no graphs";
  const auto handle_of = [](const void* pointer) {
    forebay_share_handle handle{};
    Check(forebay_export_extent(pointer, &handle));
    return std::vector(std::begin(handle.bytes), std::end(handle.bytes));
  };
  const Pool pool = PagedPool("graphs");
  forebay_stream stream = Registered();
  std::optional<Buffer> block;
  std::optional<ScopedCapture> announced(std::in_place, pool, stream);
  const Graph graph = Capture(stream, [&] { Fill(block.emplace(pool, kMiB, stream), 1, stream); });
  announced.reset();

  const auto* const address = static_cast<char*>(block->data());
  const auto handle = handle_of(address + 1);
  const Checkpoint checkpoint(pool);
  block.reset();
  forebay_extent extent{};
  Check(forebay_find_extent(address, &extent));
  EXPECT_EQ(extent.address, address);
  EXPECT_GE(extent.bytes, kMiB);
  EXPECT_EQ(handle_of(address), handle);
  checkpoint.restore();  // which moves no page, so the export is no obstacle
  EXPECT_EQ(handle_of(address + 1), handle);
  Check(forebay_free(extent.address));
}

TEST_P(Interposing, ABlockOnTheIdleStreamIsReadyForEveryStream) {
  forebay_stream idle = nullptr;
  Check(forebay_get_idle_stream(device().get(), &idle));
  const Pool pool(device(), "tight", "limit=2MiB");
  forebay_stream earlier = Registered();
  Fill(Buffer(pool, 2 * kMiB, earlier), 1, earlier);

  const Buffer block(pool, 2 * kMiB, idle);
  Fill(block, 2, Registered());
  EXPECT_EQ(Read(block), 2);
  EXPECT_EQ(pool.stats().stream_waits, 0U);
}

TEST_P(Interposing, AChargeTakesRoomFromThePools) {
  LeaveRoom(8 * kMiB);
  const Buffer live(DefaultPool(), 2 * kMiB);
  Buffer(DefaultPool(), 6 * kMiB).size();
  size_t free_bytes = 1000 * kMiB;
  size_t total_bytes = 2000 * kMiB;
  Check(forebay_correct_memory_info(device().get(), &free_bytes, &total_bytes));
  EXPECT_EQ(std::pair(free_bytes, total_bytes), std::pair(6 * kMiB, 8 * kMiB));

  Check(forebay_charge(device().get(), 6 * kMiB));
  EXPECT_EQ(Total().reserved_bytes, 2 * kMiB);
  EXPECT_FAILS(forebay_charge(device().get(), 1), FOREBAY_OUT_OF_MEMORY, "limit");
  void* refused = nullptr;
  EXPECT_FAILS(forebay_allocate(DefaultPool().get(), 2 * kMiB, nullptr, &refused),
               FOREBAY_OUT_OF_MEMORY, "limit");
  EXPECT_FAILS(forebay_refund(device().get(), 7 * kMiB), FOREBAY_INVALID_ARGUMENT, "charged");
  Check(forebay_refund(device().get(), 6 * kMiB));
  EXPECT_EQ(Buffer(DefaultPool(), 6 * kMiB).size(), 6 * kMiB);
}

TEST_P(Interposing, AResetKeepsOnlyTheTaggedBlocksInPages) {
  const forebay_tag kept = TagNamed("kept");
  for (const std::string debug : {"debug=off", "debug=on,leak_report=off"}) {
    const Pool paged = PagedPool("paged", debug);
    const Pool plain(device(), "plain", "backing=chunks," + debug);
    void* const survivor = Tagged(paged, 300, kept);
    Check(forebay_fill(device().get(), survivor, 7, 300, nullptr));
    const std::array doomed{Tagged(paged, 300, 0), Tagged(paged, 5 * kMiB, 0),
                            Tagged(plain, 300, kept)};

    Check(forebay_reset_device(device().get(), kept));
    for (void* const block : doomed) EXPECT_NE(forebay_free(block), FOREBAY_OK);
    EXPECT_EQ(plain.stats().reserved_bytes, 0U);
    EXPECT_EQ(paged.stats().live_blocks, 1U);
    EXPECT_EQ(ReadBack(device(), survivor, 300), 7);
    Check(forebay_free(survivor));
    for (const Pool* pool : {&paged, &plain}) {
      const Buffer fresh(*pool, kMiB);
      Fill(fresh, 3);
      EXPECT_EQ(Read(fresh), 3);
      Check(forebay_validate(pool->get()));
    }
  }
}

TEST_P(Interposing, AResetIsRefusedWhileAPoolSleeps) {
  const Pool pool = PagedPool("sleeper");
  const Buffer block(pool, kMiB);
  Check(forebay_pool_sleep(pool.get(), FOREBAY_KEEP_CONTENTS));
  EXPECT_FAILS(forebay_reset_device(device().get(), 0), FOREBAY_IN_USE, "asleep");
  EXPECT_EQ(pool.stats().live_blocks, 1U);
}

TEST_P(Interposing, ARegisteredStreamMayBeCapturedWhileThatIsExpected) {
  if (On("host")) GTEST_SKIP() << "the host has no graphs";
  forebay_stream stream = Registered();
  const Buffer result(DefaultPool(), kMiB, stream);
  Buffer(DefaultPool(), kMiB, stream).size();
  Check(forebay_expect_capture(device().get()));
  EXPECT_FAILS(forebay_trim(DefaultPool().get(), 0), FOREBAY_STREAM_CAPTURING, "capture");
  const Graph graph = Capture(stream, [&] {
    Buffer scratch(DefaultPool(), kMiB, stream);
    Fill(scratch, 5, stream);
    Copy(result, scratch, stream);
    scratch.free_on(stream);
  });
  Check(forebay_stop_expecting_capture(device().get()));
  EXPECT_FAILS(forebay_stop_expecting_capture(device().get()), FOREBAY_INVALID_ARGUMENT,
               "expected");

  const Buffer canary(DefaultPool(), kMiB, stream);
  Fill(canary, 9, stream);
  Launch(graph, stream);
  EXPECT_EQ(Read(result), 5);
  EXPECT_EQ(Read(canary), 9);
}

TEST_P(Interposing, SuggestionsYieldToTheUsersOptions) {
  if (!On("sim")) GTEST_SKIP() << "it needs a device that has no pool yet";
  Check(forebay_configure(device().get(), "min_chunk_size=1024"));
  Check(forebay_suggest_options(device().get(), "min_chunk_size=512,backing=chunks"));
  forebay_config config{};
  Check(forebay_get_config(device().get(), &config, sizeof config));
  EXPECT_EQ(config.min_chunk_bytes, 1024U);
  EXPECT_STREQ(config.backing, "chunks");
}

TEST_P(Interposing, TheConfigurationCanBeReadOnceTheFirstChunkIsHeld) {
  if (!On("sim")) GTEST_SKIP() << "it needs a device that has no pool yet";
  const size_t most_mib = device().info().total_bytes / kMiB * 3 / 4;
  device().configure("growth=preallocate,initial_gpu_memory_in_mb=" + std::to_string(most_mib));
  const Buffer first(DefaultPool(), kMiB);
  forebay_config config{};
  EXPECT_EQ(forebay_get_config(device().get(), &config, sizeof config), FOREBAY_OK);
}

FOREBAY_RUN_ON(Interposing, "sim", "host", "cuda");

}  // namespace
}  // namespace forebay::test
