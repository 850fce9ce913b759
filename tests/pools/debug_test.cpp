// Debug mode beside the pools' other features. tests/debug has the programs with bugs.
#include "forebay/debug.h"

#include <optional>
#include <thread>

#include "tests/pools/fixture.h"
#include "tests/pools/partner.h"

namespace forebay::test {
namespace {

using ::testing::HasSubstr;

class Debugging : public DeviceTest {
 protected:
  void SetUp() override {
    DeviceTest::SetUp();
    const auto note = [](void* list, const char* report) {
      static_cast<std::vector<std::string>*>(list)->emplace_back(report);
    };
    Check(forebay_set_report_handler(note, &reports_));
  }

  void TearDown() override {
    DeviceTest::TearDown();
    Check(forebay_set_report_handler(nullptr, nullptr));
    EXPECT_THAT(reports_, IsEmpty());
  }

  std::vector<std::string> TakeReports() { return std::exchange(reports_, {}); }

  void Overrun(const Buffer& block) const {
    Check(forebay_fill(device().get(), block.data(), 1, block.size() + 1, nullptr));
  }

 private:
  std::vector<std::string> reports_;
};

TEST_P(Debugging, BlocksKeepTheirAlignment) {
  for (const char* options : {"debug=on", "red_zone=7,cache=off"}) {
    const Pool pool(device(), "checked", options);
    for (const size_t alignment : {size_t{1}, 4 * kKiB, 4 * kMiB}) {
      const Buffer block(pool, 100, std::align_val_t{alignment});
      EXPECT_EQ(reinterpret_cast<uintptr_t>(block.data()) % std::max<size_t>(alignment, 64), 0U);
      Fill(block, 1);
    }
  }
}

TEST_P(Debugging, AFreeWaitsForRecordedStreamsBeforeItPoisons) {
  const Pool pool(device(), "checked", "debug=on");
  forebay_stream other = Registered();
  const Buffer target(DefaultPool(), kMiB);
  {
    const Buffer source(pool, kMiB);
    Fill(source, 5);
    Join(other, nullptr);
    Copy(target, source, other);
    source.record_stream(other);
  }
  EXPECT_EQ(Read(target), 5);
}

TEST_P(Debugging, AFreeThatWaitsLetsOtherThreadsAllocate) {
  if (On("sim")) GTEST_SKIP() << "sim cannot wait for a stream that is held";
  const Pool pool(device(), "checked", "debug=on");
  forebay_stream held = Registered();
  forebay_stream other = Registered();
  Buffer block(pool, 100, held);
  Buffer(pool, 100, other).size();
  Hold(held);
  const std::jthread freeing([&] { block = {}; });
  std::this_thread::sleep_for(std::chrono::milliseconds(50));
  EXPECT_EQ(Buffer(pool, 100, other).size(), 100U);
  Release();
}

TEST_P(Debugging, FreesMayRaceWithSleepAndWithCaptures) {
  const Pool pool = PagedPool("checked", "debug=on");
  const Pool graphs(device(), "graphs");
  forebay_stream stream = Registered();
  std::vector<Buffer> blocks(400);
  for (Buffer& block : blocks) block = Buffer(pool, 100);
  std::atomic<bool> done{false};
  const std::jthread freeing([&] {
    blocks.clear();
    done = true;
  });
  while (!done) {
    pool.sleep(FOREBAY_DISCARD_CONTENTS);
    pool.wake();
    if (On("host")) continue;
    const ScopedCapture announced(graphs, stream);
    Capture(stream, [] { std::this_thread::yield(); });
  }
  if (On("sim")) {
    EXPECT_EQ(Counters().intrusions, 0U);
  }
}

TEST_P(Debugging, WithoutTheCacheAnExportedBlockGoesBackOnceNobodyHasIt) {
  if (On("host")) GTEST_SKIP() << "host exports only pages";
  const Pool pool(device(), "checked", "cache=off,limit=16MiB");
  for (int i = 0; i < 8; ++i) Buffer(pool, 4 * kMiB).share();
}

TEST_P(Debugging, TheQuarantineGivesWayBeforeAnythingFails) {
  const Pool pool(device(), "checked", "debug=on");
  LeaveRoom(16 * kMiB);
  for (int i = 0; i < 3; ++i) Fill(Buffer(pool, 12 * kMiB), i);
  Fill(Buffer(DefaultPool(), 12 * kMiB), 1);
}

TEST_P(Debugging, ZonesSurviveASleepThatKeepsContents) {
  const Pool pool = PagedPool("checked", "debug=on");
  const Buffer block(pool, kMiB);
  Overrun(block);
  pool.sleep();
  pool.wake();
  EXPECT_FAILS(forebay_check_memory(pool.get()), FOREBAY_CORRUPTION, "checked");
  EXPECT_THAT(TakeReports(), ElementsAre(HasSubstr("overrun")));
  pool.sleep(FOREBAY_DISCARD_CONTENTS);
  pool.wake();
  Check(forebay_check_memory(pool.get()));
}

TEST_P(Debugging, AnImporterSeesTheBlockAndNotItsZones) {
  const Pool pool = PagedPool("checked", "debug=on");
  const Partner partner(GetParam());
  const Buffer block(pool, 1000);
  Fill(block, 9);
  EXPECT_EQ(partner.Import(block.share()), 1000);
  device().synchronize();
  EXPECT_EQ(partner.Read(0), 9);
  partner.Ask({.verb = Partner::Verb::kClose});
}

TEST_P(Debugging, ACheckpointDealsInTheProgramsPointers) {
  const Pool pool(device(), "checked", "debug=on");
  void* block = nullptr;
  Check(forebay_allocate(pool.get(), 1000, nullptr, &block));
  const Checkpoint checkpoint(pool);
  Check(forebay_fill(device().get(), block, 1, 1001, nullptr));
  Check(forebay_free(block));
  EXPECT_THAT(TakeReports(), ElementsAre(HasSubstr("overrun")));
  EXPECT_THAT(checkpoint.restore(), ElementsAre(::testing::FieldsAre(block, 1000, true)));
  Check(forebay_free(block));
}

TEST_P(Debugging, LeaksAreReportedOnRequest) {
  const Pool pool(device(), "checked", "leak_report=on");
  Check(forebay_report_leaks(pool.get()));
  const Buffer block(pool, 1000);
  Check(forebay_report_leaks(pool.get()));
  EXPECT_THAT(TakeReports(), ElementsAre(HasSubstr("1000 bytes in 1 block")));
  EXPECT_FAILS(forebay_report_leaks(DefaultPool().get()), FOREBAY_BAD_OPTION, "leak_report=on");
}

TEST_P(Debugging, AGraphIsNeitherPoisonedNorDisturbed) {
  if (On("host")) GTEST_SKIP() << "host has no graphs";
  for (const char* options : {"debug=on", "debug=on,cache=off"}) {
    const Pool checked(device(), "checked", options);
    const Pool pool(device(), "graphs", options);
    forebay_stream stream = Registered();
    Buffer input(checked, kMiB, stream);
    Fill(input, 3, stream);
    Buffer output;
    std::optional<ScopedCapture> announced(std::in_place, pool, stream);
    Graph graph = Capture(stream, [&] {
      const Buffer temporary(DefaultPool(), kMiB, stream);
      output = Buffer(DefaultPool(), kMiB, stream);
      Copy(temporary, input, stream);
      Copy(output, temporary, stream);
      input.record_stream(stream);
    });
    announced.reset();
    input = {};
    Launch(graph, stream);
    EXPECT_EQ(Read(output), 3);
  }
}

FOREBAY_RUN_ON(Debugging, "sim", "host", "cuda");

}  // namespace
}  // namespace forebay::test
