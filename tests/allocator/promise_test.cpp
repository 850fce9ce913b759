// check_streams, for a stream that dies behind Forebay's back. The public API cannot do that.
#include "allocator/abi/boundary.h"
#include "forebay/debug.h"
#include "tests/allocator/rig.h"

namespace forebay::test {
namespace {

TEST(CheckStreams, ReportsOnceAStreamThatDiedWhileRegistered) {
  std::vector<std::string> reports;
  const auto note = [](void* list, const char* report) {
    static_cast<std::vector<std::string>*>(list)->emplace_back(report);
  };
  Check(forebay_set_report_handler(note, &reports));
  forebay_device* host = nullptr;
  forebay_pool* pool = nullptr;
  Stream stream = nullptr;
  void* block = nullptr;
  Check(forebay_find_device("host", &host));
  Check(forebay_pool_create(host, "checked", "check_streams=on", &pool));
  Check(forebay_stream_create(host, 0, &stream));
  Check(forebay_allocate(pool, kMiB, stream, &block));
  EXPECT_THAT(reports, ::testing::IsEmpty());

  ASSERT_TRUE(FromC(host)->device().DestroyStream(stream).ok());
  Check(forebay_free(block));
  Check(forebay_pool_destroy(pool));
  Check(forebay_set_report_handler(nullptr, nullptr));
  EXPECT_THAT(reports, ::testing::ElementsAre(::testing::HasSubstr(
                           "was destroyed without forebay_stream_unregister")));
}

}  // namespace
}  // namespace forebay::test
