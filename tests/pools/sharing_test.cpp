// Export and import, between two real processes.
#include <sys/wait.h>
#include <unistd.h>

#include <filesystem>

#include "tests/pools/fixture.h"
#include "tests/pools/partner.h"

namespace forebay::test {
namespace {

using Verb = Partner::Verb;

class Sharing : public DeviceTest {
 protected:
  // Offers neighbours, and expects each import to show its own block.
  void ShareNeighbours(const Pool& pool, size_t bytes) {
    const Partner partner(GetParam());
    std::vector<Buffer> blocks;
    for (int i = 0; i < 4; ++i) {
      Fill(blocks.emplace_back(pool, bytes), 10 + i);
      EXPECT_EQ(partner.Import(blocks.back().share()), bytes);
    }
    device().synchronize();
    for (int i = 0; i < 4; ++i) EXPECT_EQ(partner.Read(i), 10 + i);

    partner.Ask({.verb = Verb::kFill, .index = 2, .value = 99});
    for (int i = 0; i < 4; ++i) partner.Ask({.verb = Verb::kClose, .index = i});
    for (int i = 0; i < 4; ++i) EXPECT_EQ(Read(blocks[i]), i == 2 ? 99 : 10 + i);
  }

  static bool IsEmptyAfterATrim(const Pool& pool) {
    pool.trim();
    return pool.stats().reserved_bytes == 0;
  }
  // The exporter learns of a death a little after it.
  bool BecomesEmpty(const Pool& pool) const {
    return Eventually([&] { return IsEmptyAfterATrim(pool); });
  }
};

// S14
TEST_P(Sharing, FourNeighboursEachShowTheirOwnBytes) {
  const Pool pool = PagedPool("shared");
  for (const size_t bytes : {size_t{1000}, 100 * kKiB + 1, 3 * kMiB + 5})
    ShareNeighbours(pool, bytes);
  EXPECT_TRUE(BecomesEmpty(pool));
}

TEST_P(Sharing, NeighboursInAPlainAllocationDoTooOrAreRefused) {
  const Pool pool(device(), "plain", "backing=chunks");
  if (On("host")) {
    const Buffer block(pool, 1000);
    forebay_share_handle handle;
    EXPECT_FAILS(forebay_export(block.data(), nullptr, &handle), FOREBAY_UNIMPLEMENTED,
                 "backing=pages");
  } else {
    ShareNeighbours(pool, 100 * kKiB);
  }
  EXPECT_TRUE(BecomesEmpty(pool));
}

TEST_P(Sharing, AStitchedBlockArrivesWhole) {
  const Pool pool = PagedPool("shared", "limit=64MiB");
  std::vector<Buffer> blocks;
  for (int i = 0; i < 8; ++i) Fill(blocks.emplace_back(pool, 8 * kMiB), 1);
  for (int i = 0; i < 8; i += 2) blocks[i] = {};
  Buffer stitched(pool, 27 * kMiB + 7);
  ASSERT_EQ(pool.stats().views, 1U);
  Fill(stitched, 2);
  {
    const Partner partner(GetParam());
    partner.Import(stitched.share());
    device().synchronize();
    EXPECT_EQ(partner.Read(0), 2);
    partner.Ask({.verb = Verb::kFill, .value = 3});
  }
  EXPECT_EQ(Read(stitched), 3);
  for (int i = 1; i < 8; i += 2) EXPECT_EQ(Read(blocks[i]), 1);
  blocks.clear();
  stitched = {};
  EXPECT_TRUE(BecomesEmpty(pool));
}

TEST_P(Sharing, TheImporterRunsBehindTheExportersWork) {
  const Pool pool = PagedPool("shared");
  const Partner partner(GetParam());
  forebay_stream stream = Registered();
  Buffer block(pool, kMiB, stream);
  Fill(block, 1, stream);
  device().synchronize();

  Hold(stream);
  Fill(block, 2, stream);
  partner.Import(block.share(stream));
  partner.Send({.verb = Verb::kRead});
  EXPECT_FALSE(partner.HasAnswered(200));
  Release();
  device().synchronize();
  EXPECT_EQ(partner.Receive().value, 2);

  partner.Ask({.verb = Verb::kClose});
  block = {};
  EXPECT_TRUE(BecomesEmpty(pool));
}

TEST_P(Sharing, AFreedBlockServesNobodyUntilItsImporterLeaves) {
  for (const bool dies : {false, true}) {
    for (const size_t bytes : {size_t{512}, 4 * kMiB}) {
      const Pool pool = PagedPool("shared");
      Partner partner(GetParam());
      Buffer block(pool, bytes);
      Fill(block, 5);
      const forebay_share_handle handle = block.share();
      partner.Import(handle);
      block = {};
      pool.trim();
      for (int i = 0; i < 40; ++i) Fill(Buffer(pool, bytes), 6);
      device().synchronize();
      EXPECT_EQ(partner.Read(0), 5);
      EXPECT_EQ(partner.TryImport(handle), FOREBAY_STALE_HANDLE);
      EXPECT_FAILS(forebay_pool_destroy(pool.get()), FOREBAY_IN_USE, "another process");
      EXPECT_FAILS(forebay_pool_sleep(pool.get(), FOREBAY_KEEP_CONTENTS), FOREBAY_IN_USE,
                   "another process");

      if (dies) {
        partner.Kill();
        EXPECT_TRUE(BecomesEmpty(pool));
      } else {
        partner.Ask({.verb = Verb::kClose});
        EXPECT_TRUE(IsEmptyAfterATrim(pool));
      }
      Check(forebay_validate(pool.get()));
    }
  }
}

TEST_P(Sharing, ManyImportsShareOneSocketAndEachHoldsItsOwnBlock) {
  const auto count_sockets = [] {
    return std::ranges::count_if(std::filesystem::directory_iterator("/proc/self/fd"),
                                 [](const auto& each) { return each.is_socket(); });
  };
  const Pool pool = PagedPool("shared", "limit=4MiB");
  const Partner partner(GetParam());
  Buffer block(pool, 4 * kMiB);
  const forebay_share_handle handle = block.share();
  partner.Import(handle);
  const auto sockets = count_sockets();
  for (int i = 1; i < 8; ++i) partner.Import(handle);
  EXPECT_EQ(count_sockets(), sockets);
  device().synchronize();

  block = {};
  for (int i = 0; i < 8; ++i) {
    void* pointer = nullptr;
    EXPECT_FAILS(forebay_allocate(pool.get(), kMiB, nullptr, &pointer), FOREBAY_OUT_OF_MEMORY,
                 "have not closed their imports");
    EXPECT_EQ(partner.TryImport(handle), FOREBAY_STALE_HANDLE);
    partner.Ask({.verb = Verb::kClose, .index = i});
  }
  EXPECT_EQ(Buffer(pool, kMiB).size(), kMiB);
}

TEST_P(Sharing, AnImportOutlivesItsExporter) {
  Partner partner(GetParam());
  const forebay_share_handle handle = partner.Ask({.verb = Verb::kExport, .value = 5}).handle;
  const ImportedBuffer block(device(), handle);
  partner.Kill();
  EXPECT_EQ(block.size(), 5 * kMiB);
  EXPECT_EQ(ReadBack(device(), block.data(), block.size()), 77);

  void* pointer = &pointer;
  EXPECT_FAILS(forebay_import(device().get(), &handle, nullptr, &pointer, nullptr),
               FOREBAY_STALE_HANDLE, "is gone");
  EXPECT_EQ(pointer, nullptr);
}

TEST_P(Sharing, AHandleWithAnyBitChangedIsRefused) {
  const Partner partner(GetParam());
  const forebay_share_handle handle = partner.Ask({.verb = Verb::kExport, .value = 1}).handle;
  void* pointer = nullptr;
  for (size_t bit = 0; bit < 8 * sizeof handle; ++bit) {
    forebay_share_handle damaged = handle;
    damaged.bytes[bit / 8] ^= 1 << (bit % 8);
    EXPECT_FAILS(forebay_import(device().get(), &damaged, nullptr, &pointer, nullptr),
                 FOREBAY_BAD_HANDLE, "damaged");
  }
  const forebay_share_handle zeros{};
  EXPECT_FAILS(forebay_import(device().get(), &zeros, nullptr, &pointer, nullptr),
               FOREBAY_BAD_HANDLE, "damaged");
  EXPECT_EQ(ImportedBuffer(device(), handle).size(), kMiB);
}

TEST_P(Sharing, SleepWithdrawsHandlesThatNobodyImported) {
  const Pool pool = PagedPool("shared");
  const Partner partner(GetParam());
  Buffer block(pool, kMiB);
  Fill(block, 4);
  const forebay_share_handle before = block.share();
  pool.sleep();
  forebay_share_handle handle;
  EXPECT_FAILS(forebay_export(block.data(), nullptr, &handle), FOREBAY_ASLEEP, "shared");
  pool.wake();
  EXPECT_EQ(partner.TryImport(before), FOREBAY_STALE_HANDLE);
  partner.Import(block.share());
  device().synchronize();
  EXPECT_EQ(partner.Read(0), 4);
  partner.Ask({.verb = Verb::kClose});
  block = {};
  EXPECT_TRUE(BecomesEmpty(pool));
}

TEST_P(Sharing, OldHandlesOfABlockStayGoodAmongManyNewOnes) {
  const Pool pool = PagedPool("shared");
  const Partner partner(GetParam());
  Buffer block(pool, 4096);
  Fill(block, 8);
  const forebay_share_handle first = block.share();
  for (int i = 0; i < 20; ++i) {
    device().synchronize();
    block.share();
    Buffer(pool, 100).share();
  }
  partner.Import(first);
  EXPECT_EQ(partner.Read(0), 8);
  partner.Ask({.verb = Verb::kClose});
  block = {};
  EXPECT_TRUE(BecomesEmpty(pool));
}

TEST_P(Sharing, MisuseIsNamed) {
  const Pool pool = PagedPool("shared");
  const Buffer block(pool, kMiB);
  forebay_share_handle handle = block.share();
  void* pointer = nullptr;
  EXPECT_FAILS(forebay_import(device().get(), &handle, nullptr, &pointer, nullptr),
               FOREBAY_INVALID_ARGUMENT, "own");
  EXPECT_FAILS(forebay_export(static_cast<char*>(block.data()) + 8, nullptr, &handle),
               FOREBAY_INTERIOR_POINTER, "8 bytes");
  EXPECT_FAILS(forebay_export(&handle, nullptr, &handle), FOREBAY_FOREIGN_POINTER, "");
  EXPECT_FAILS(forebay_close_import(block.data()), FOREBAY_FOREIGN_POINTER, "imported");
  const Buffer pinned(Pool(device(), FOREBAY_PINNED_MEMORY), 100);
  EXPECT_FAILS(forebay_export(pinned.data(), nullptr, &handle), FOREBAY_UNIMPLEMENTED,
               "only device memory");

  const Partner other_kind(On("host") ? "sim" : "host");
  handle = other_kind.Ask({.verb = Verb::kExport, .value = 1}).handle;
  EXPECT_FAILS(forebay_import(device().get(), &handle, nullptr, &pointer, nullptr),
               FOREBAY_INVALID_ARGUMENT, "cannot import");
}

FOREBAY_RUN_ON(Sharing, "sim", "host", "cuda");

using SharingAndFork = DeviceTest;

TEST_P(SharingAndFork, AChildCanOnlyFreeBlocksWhosePagesItShares) {
  const Pool pool = PagedPool("shared");
  const Buffer block(pool, kMiB);
  block.share();
  const pid_t child = fork();
  if (child == 0) {
    void* pointer = nullptr;
    const bool refused =
        forebay_allocate(pool.get(), kMiB, nullptr, &pointer) == FOREBAY_UNAVAILABLE;
    const bool freed = forebay_free(block.data()) == FOREBAY_OK;
    const bool others_work =
        forebay_allocate(DefaultPool().get(), kMiB, nullptr, &pointer) == FOREBAY_OK;
    _exit(refused && freed && others_work ? 0 : 1);
  }
  int status = -1;
  waitpid(child, &status, 0);
  EXPECT_EQ(status, 0);
}

FOREBAY_RUN_ON(SharingAndFork, "host");

}  // namespace
}  // namespace forebay::test
