// The message of a failed request.
#include "tests/allocator/rig.h"
#include "tests/support/status.h"

namespace forebay::test {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;
using ::testing::Not;

TEST(OutOfMemory, SaysWhereTheBytesAreAndThatTheRequestIsTooLarge) {
  Rig rig(kGiB);
  ASSERT_OK(rig.sim().Allocate(128 * kMiB));
  forebay_tag tag = 0;
  Check(forebay_find_tag("optimizer", &tag));
  Check(forebay_set_tag(tag, nullptr));
  rig.AllocateMany(2, 256 * kMiB);
  Check(forebay_set_tag(0, nullptr));
  void* pending = rig.Allocate(64 * kMiB);
  void* cached = rig.Allocate(32 * kMiB);
  rig.Allocate(16 * kMiB);
  rig.Use(pending, rig.NewStream());
  rig.FreeAll({pending, cached});

  EXPECT_EQ(rig.TryAllocate(512 * kMiB), nullptr);
  EXPECT_THAT(forebay_last_error(),
              AllOf(HasSubstr("cannot allocate 512.00 MiB"),
                    HasSubstr("528.00 MiB live, 32.00 MiB cached, 64.00 MiB pending"),
                    HasSubstr("128.00 MiB with other processes"),
                    HasSubstr("\"optimizer\" 512.00 MiB in 2 blocks, \"untagged\" 16.00 MiB"),
                    HasSubstr("Cause: size"), HasSubstr("Shortfall: at least 144.00 MiB")));
  EXPECT_EQ(rig.counters().stream_waits + rig.counters().host_waits, 0);
}

TEST(OutOfMemory, TheShortfallCountsBytesAsTheyWereAskedFor) {
  Rig rig(kGiB, "limit=100MiB,extra_padding=4096");
  rig.Allocate(63 * kMiB);
  EXPECT_EQ(rig.TryAllocate(64 * kMiB), nullptr);
  EXPECT_THAT(forebay_last_error(), HasSubstr("Shortfall: at least 27.00 MiB"));
}

TEST(OutOfMemory, CoversEveryPoolThatIsOnTheDevice) {
  Rig rig(kGiB);
  forebay_pool* const asleep = rig.NewPool("asleep");
  void* absent = nullptr;  // the rig would take its sleep for a fault
  Check(forebay_allocate(asleep, 900 * kMiB, nullptr, &absent));
  Check(forebay_pool_sleep(asleep, FOREBAY_DISCARD_CONTENTS));
  forebay_pool* const weights = rig.NewPool("weights");
  for (int i = 0; i < 3; ++i) rig.Allocate(256 * kMiB, nullptr, weights);
  rig.Allocate(8 * kMiB);

  EXPECT_EQ(rig.TryAllocate(512 * kMiB), nullptr);
  EXPECT_THAT(forebay_last_error(),
              AllOf(HasSubstr("holders: \"untagged\" 768.00 MiB in 3 blocks of pool \"weights\", "
                              "\"untagged\" 8.00 MiB in 1 block.\n"),
                    HasSubstr("Largest blocks: 3 of 256.00 MiB, 1 of 8.00 MiB.\n"),
                    HasSubstr("Not on the device: 900.00 MiB"),
                    HasSubstr("Shortfall: at least 264.00 MiB"), HasSubstr("flight=oom")));
  Check(forebay_free(absent));
}

// Blocks of odd sizes in two pools, with holes between them. True if the last request is served.
bool Fits(const std::string& of_device, const std::string& of_pool, size_t last) {
  Rig rig(kGiB, of_device);
  forebay_pool* const pool = rig.NewPool("asked", of_pool.c_str());
  rig.Allocate((21 * kMiB) + 5000);
  std::vector<void*> freed;
  for (size_t i = 1; i <= 12; ++i) {
    void* const block = rig.Allocate(i * 1'234'567, nullptr, pool);
    if (i % 2 == 0) freed.push_back(block);
  }
  rig.FreeAll(freed);
  return rig.TryAllocate(last, nullptr, pool) != nullptr;
}

// The first value that the message gives for the option, and the option.
std::string Advised(const std::string& option, const std::string& message) {
  const size_t begin = message.find(option + "=");
  return begin == std::string::npos ? "" : message.substr(begin, message.find(' ', begin) - begin);
}

TEST(OutOfMemory, EachValueThatItGivesServesTheRequest) {
  for (const std::string base : {"backing=pages,", "backing=chunks,"}) {
    for (const size_t last : {(170 * kMiB) + 1, 333 * kMiB, 600 * kMiB}) {
      for (const std::string tight : {"limit=200MiB", "headroom=824MiB"}) {
        ASSERT_FALSE(Fits(base + tight, "", last));
        const std::string message = forebay_last_error();
        const std::string advised = Advised(tight.substr(0, tight.find('=')), message);
        ASSERT_NE(advised, "") << message;
        EXPECT_TRUE(Fits(base + advised, "", last)) << message;
      }
      ASSERT_FALSE(Fits("", base + "limit=180MiB", last));
      const std::string message = forebay_last_error();
      EXPECT_THAT(message, HasSubstr("MiB for this pool would"));
      EXPECT_TRUE(Fits("", base + Advised("limit", message), last)) << message;
    }
  }
}

TEST(OutOfMemory, GivesAValueForEachBoundThatIsInTheWay) {
  for (const std::string base : {"backing=pages,", "backing=chunks,"}) {
    for (const std::string tight :
         {"limit=200MiB,headroom=824MiB", "limit=200MiB,reserve_fraction=0.8",
          "headroom=824MiB,reserve_fraction=0.8",
          "limit=200MiB,headroom=824MiB,reserve_fraction=0.8"}) {
      ASSERT_FALSE(Fits(base + tight, "", 333 * kMiB));
      const std::string message = forebay_last_error();
      std::string advised = base + tight;
      for (const char* option : {"limit", "headroom", "reserve_fraction"}) {
        advised += "," + Advised(option, message);
      }
      EXPECT_TRUE(Fits(advised, "", 333 * kMiB)) << message;
    }
  }
}

TEST(OutOfMemory, PromisesNoValueWhereTheHolesAreInTheWayToo) {
  for (const std::string tight : {"limit=800MiB", "headroom=224MiB"}) {
    Rig rig(kGiB, "backing=chunks," + tight);
    for (int chunk = 0; chunk < 3; ++chunk) {
      rig.Free(rig.Allocate(250 * kMiB));
      rig.Allocate(150 * kMiB);
    }
    EXPECT_EQ(rig.TryAllocate(400 * kMiB), nullptr);
    EXPECT_THAT(forebay_last_error(), AllOf(HasSubstr("That is not enough"),
                                            HasSubstr("backing=pages would join the holes"),
                                            Not(HasSubstr("would have served"))));
  }
}

TEST(OutOfMemory, TheOverflowThatItGivesServesTheRequest) {
  for (const std::string tight : {"limit=200MiB", "limit=200MiB,overflow=8MiB"}) {
    ASSERT_FALSE(Fits(tight, "", 333 * kMiB));
    const std::string message = forebay_last_error();
    EXPECT_TRUE(Fits("limit=200MiB," + Advised("overflow", message), "", 333 * kMiB)) << message;
  }
}

TEST(OutOfMemory, NamesBothLimitsIfBothAreInTheWay) {
  Rig rig(kGiB, "limit=200MiB");
  rig.Allocate(64 * kMiB);
  EXPECT_EQ(rig.TryAllocate(256 * kMiB, nullptr, rig.NewPool("named", "limit=100MiB")), nullptr);
  EXPECT_THAT(forebay_last_error(),
              HasSubstr("limit=256MiB for this pool and limit=320MiB for the device"));
}

TEST(OutOfMemory, DoesNotAdviseTheOptionAgainstAFrameworksLimit) {
  Rig rig(kGiB);
  Check(forebay_set_framework_limit(rig.device(), 100 * kMiB));
  EXPECT_EQ(rig.TryAllocate(128 * kMiB), nullptr);
  EXPECT_THAT(forebay_last_error(), HasSubstr("Raise the framework's limit: 128MiB would"));
}

TEST(OutOfMemory, DoesNotBlameFragmentationForTheLastHundredth) {
  const auto cause_beside = [](size_t ballast) {
    Rig rig(kGiB);
    rig.Allocate(ballast);
    std::vector<void*> blocks;
    while (void* block = rig.TryAllocate(kMiB)) blocks.push_back(block);
    for (size_t i = 1; i + 1 < blocks.size(); i += 4) rig.Free(blocks[i]);
    EXPECT_EQ(rig.TryAllocate(6 * kMiB), nullptr);
    return std::string(forebay_last_error());
  };
  EXPECT_THAT(cause_beside(984 * kMiB),
              HasSubstr("Cause: size. Live blocks and this request need over 99%"));
  EXPECT_THAT(cause_beside(512 * kMiB), HasSubstr("Cause: fragmentation"));
}

TEST(OutOfMemory, BlamesFragmentationAndNamesAnOptionThatHelps) {
  const auto large_block_fits = [](const char* options) {
    Rig rig(kGiB, options);
    rig.Free(rig.Allocate(kGiB));
    rig.MakeHoles(8, 64 * kMiB);
    return rig.TryAllocate(256 * kMiB) != nullptr;
  };
  EXPECT_FALSE(large_block_fits("backing=chunks"));
  EXPECT_THAT(forebay_last_error(),
              AllOf(HasSubstr("Cause: fragmentation"), HasSubstr("largest hole has 64.00 MiB"),
                    HasSubstr("backing=pages")));
  EXPECT_TRUE(large_block_fits("backing=pages"));
}

}  // namespace
}  // namespace forebay::test
