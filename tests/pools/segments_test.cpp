// The memory of all of a device's pools together.
#include "tests/pools/fixture.h"

namespace forebay::test {
namespace {

class Segments : public DeviceTest {
 protected:
  std::vector<forebay_segment> List() const {
    std::vector<forebay_segment> segments;
    const auto append = [](void* list, const forebay_segment* segment) {
      static_cast<std::vector<forebay_segment>*>(list)->push_back(*segment);
    };
    EXPECT_EQ(forebay_visit_segments(device().get(), append, &segments), FOREBAY_OK);
    return segments;
  }

  forebay_segment Holding(const Buffer& block) const {
    const auto* first = static_cast<char*>(block.data());
    for (const forebay_segment& segment : List()) {
      if (!Overlap(first, 1, segment.address, segment.bytes)) continue;
      EXPECT_TRUE(Overlap(first + block.size() - 1, 1, segment.address, segment.bytes));
      return segment;
    }
    return {};
  }

  std::vector<uint64_t> ReservedAndPeak() const {
    uint64_t bytes = 0;
    uint64_t peak = 0;
    EXPECT_EQ(forebay_get_reserved(device().get(), &bytes, &peak), FOREBAY_OK);
    return {bytes, peak};
  }
};

TEST_P(Segments, HoldEveryBlockAndCountViewedBytesOnce) {
  const Pool paged = PagedPool("paged");
  const Pool plain(device(), "plain", "backing=chunks");
  Buffer first(paged, 16 * kMiB);
  const Buffer between(paged, 16 * kMiB);
  Buffer last(paged, 16 * kMiB);
  const Buffer slot(paged, 100);
  first = Buffer();
  last = Buffer();
  const Buffer viewed(paged, 32 * kMiB);
  ASSERT_EQ(paged.stats().views, 1);
  const Buffer chunk(plain, 3 * kMiB);

  for (const Buffer* block : {&between, &slot, &viewed}) {
    EXPECT_EQ(Holding(*block).pool, paged.get());
    EXPECT_EQ(Holding(*block).plain, 0);
  }
  EXPECT_EQ(Holding(chunk).pool, plain.get());
  EXPECT_EQ(Holding(chunk).plain, 1);
  size_t total = 0;
  for (const forebay_segment& segment : List()) total += segment.bytes;
  EXPECT_EQ(total, Total().reserved_bytes);
}

TEST_P(Segments, ThePeakIsOfThePoolsTogether) {
  for (const size_t bytes : {8 * kMiB, 4 * kMiB}) {
    const Pool pool(device(), "brief");
    const Buffer block(pool, bytes);
  }
  const Buffer block(DefaultPool(), 2 * kMiB);
  EXPECT_THAT(ReservedAndPeak(), ElementsAre(2 * kMiB, 8 * kMiB));
  Check(forebay_reset_peaks(DefaultPool().get()));
  EXPECT_THAT(ReservedAndPeak(), ElementsAre(2 * kMiB, 2 * kMiB));
}

FOREBAY_RUN_ON(Segments, "sim");

}  // namespace
}  // namespace forebay::test
