// Several devices.
#include <thread>

#include "tests/pools/fixture.h"
#include "tests/pools/partner.h"

namespace forebay::test {
namespace {

class TwoDevices : public DeviceTest {
 protected:
  void SetUp() override {
    DeviceTest::SetUp();
    if (IsSkipped()) return;
    if (On("sim")) {
      peer_ = OpenDevice("sim").get();
    } else if (forebay_find_device("cuda:1", &peer_) != FOREBAY_OK) {
      GTEST_SKIP() << forebay_last_error();
    }
  }

  void TearDown() override {
    if (peer_ != nullptr) {
      peer().synchronize();
      Pool(peer()).trim();
    }
    DeviceTest::TearDown();
    if (On("sim")) Check(forebay_sim_destroy(peer_));
  }

  Device peer() const { return Device(peer_); }

  void ExpectThatThePeerCanWrite(const Buffer& block, int value) const {
    device().synchronize();
    Check(forebay_fill(peer_, block.data(), value, block.size(), nullptr));
    peer().synchronize();
    EXPECT_EQ(Read(block), value);
  }

 private:
  forebay_device* peer_ = nullptr;
};

TEST_P(TwoDevices, EachHasItsOwnPoolAndAnyThreadMayFree) {
  Buffer here(DefaultPool(), kMiB);
  Buffer there(Pool(peer()), 3 * kMiB);
  EXPECT_EQ(DefaultPool().stats().live_bytes, kMiB);
  EXPECT_EQ(Pool(peer()).stats().live_bytes, 3 * kMiB);
  std::thread([&] {
    here = {};
    there = {};
  }).join();
  EXPECT_EQ(DefaultPool().stats().live_bytes + Pool(peer()).stats().live_bytes, 0U);
}

TEST_P(TwoDevices, PeerAccessCoversImports) {
  const Partner partner(GetParam());
  const auto import = [&] {
    return ImportedBuffer(device(),
                          partner.Ask({.verb = Partner::Verb::kExport, .value = 2}).handle);
  };
  const ImportedBuffer present = import();
  const forebay_status enabled = forebay_enable_peer_access(device().get(), peer().get());
  if (On("cuda") && enabled == FOREBAY_UNIMPLEMENTED) GTEST_SKIP() << forebay_last_error();
  Check(enabled);
  const ImportedBuffer later = import();
  device().synchronize();
  for (const ImportedBuffer* block : {&present, &later}) {
    Check(forebay_fill(peer().get(), block->data(), 9, block->size(), nullptr));
    peer().synchronize();
    EXPECT_EQ(ReadBack(device(), block->data(), block->size()), 9);
  }
}

TEST_P(TwoDevices, PeerAccessCoversPresentAndFutureMemory) {
  const Pool paged = PagedPool("paged", "limit=16MiB");
  const Pool plain(device(), "plain", "backing=chunks");
  Buffer hole(paged, 4 * kMiB);
  const Buffer present(paged, 2 * kMiB);
  const Buffer present_plain(plain, kMiB);
  const forebay_status enabled = forebay_enable_peer_access(device().get(), peer().get());
  if (On("cuda") && enabled == FOREBAY_UNIMPLEMENTED) GTEST_SKIP() << forebay_last_error();
  Check(enabled);
  device().enable_peer_access(peer());
  ExpectThatThePeerCanWrite(present, 1);
  ExpectThatThePeerCanWrite(present_plain, 2);

  hole = {};
  const Buffer stitched(paged, 14 * kMiB);
  ASSERT_EQ(paged.stats().views, 1U);
  ExpectThatThePeerCanWrite(stitched, 3);
  ExpectThatThePeerCanWrite(Buffer(plain, 8 * kMiB), 4);
  const Pool later(device(), "later");
  ExpectThatThePeerCanWrite(Buffer(later, 100), 5);
  forebay_pool_spec spec{};
  spec.name = "nccl";
  spec.communication = 1;
  const Pool communication(device(), spec);
  ExpectThatThePeerCanWrite(Buffer(communication, kMiB), 6);

  paged.sleep();
  paged.wake();
  ExpectThatThePeerCanWrite(stitched, 7);
}

TEST_P(TwoDevices, ABlockThatAPeerCopiesIntoIsNotReusedUnderTheCopy) {
  const Pool pool(peer(), "target", "limit=4MiB");
  forebay_stream stream = Registered();
  const Buffer source(DefaultPool(), 4 * kMiB, stream);
  Fill(source, 1, stream);

  Buffer target(pool, 4 * kMiB);
  Check(forebay_copy(peer().get(), target.data(), device().get(), source.data(), source.size(),
                     stream));
  device().synchronize();
  EXPECT_EQ(ReadBack(peer(), target.data(), target.size()), 1);

  Check(forebay_copy(peer().get(), target.data(), device().get(), source.data(), source.size(),
                     stream));
  target.record_peer(device());
  target = {};
  target = Buffer(pool, 4 * kMiB);
  Check(forebay_fill(peer().get(), target.data(), 2, target.size(), nullptr));
  peer().synchronize();
  device().synchronize();
  EXPECT_EQ(ReadBack(peer(), target.data(), target.size()), 2);
}

TEST_P(TwoDevices, AStreamOfTheOtherIsRefused) {
  if (On("sim")) GTEST_SKIP() << "to sim's checker, another device's stream is a dead one";
  forebay_stream theirs = nullptr;
  Check(forebay_stream_create(peer().get(), 0, &theirs));
  const Buffer block(DefaultPool(), kMiB);
  EXPECT_FAILS(forebay_record_stream(block.data(), theirs), FOREBAY_INVALID_ARGUMENT,
               "another GPU");
  Check(forebay_stream_destroy(peer().get(), theirs));
}

FOREBAY_RUN_ON(TwoDevices, "sim", "cuda");

}  // namespace
}  // namespace forebay::test
