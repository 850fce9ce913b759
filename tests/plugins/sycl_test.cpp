// The SYCL back end under a program with its own context and queues.

#define SYCL_DISABLE_FSYCL_SYCLHPP_WARNING  // there are no kernels here
#include <future>
#include <list>
#include <sycl/sycl.hpp>

#include "tests/plugins/reuse_rules.h"

namespace forebay::test {
namespace {

sycl::queue& Native(forebay_stream stream) { return *static_cast<sycl::queue*>(stream); }

class SyclQueues {
 public:
  static constexpr char kBackend[] = "sycl";

  forebay_stream New() {
    return &queues_.emplace_back(context_, device_, sycl::property::queue::in_order());
  }
  forebay_stream OutOfOrder() { return &queues_.emplace_back(context_, device_); }
  void Drop(forebay_stream stream) {
    queues_.remove_if([&](const sycl::queue& each) { return &each == stream; });
  }

  void Hold(forebay_stream stream) {
    gate_ = {};
    Native(stream).submit([&](sycl::handler& handler) {
      handler.host_task([opened = gate_.get_future().share()] { opened.wait(); });
    });
  }
  void Release() { gate_.set_value(); }

  static void Fill(forebay_stream stream, void* block, uint8_t value, size_t bytes) {
    Native(stream).memset(block, value, bytes);
  }
  static void CopyOut(forebay_stream stream, void* to, const void* block, size_t bytes) {
    Native(stream).memcpy(to, block, bytes);
  }
  static void Wait(forebay_stream stream) { Native(stream).wait(); }

 private:
  sycl::device device_;
  sycl::context context_{device_};
  std::list<sycl::queue> queues_;
  std::promise<void> gate_;
};

TEST(Sycl, AQueueInTheDefaultContextGetsUsmOfEachKind) {
  sycl::queue queue{sycl::property::queue::in_order()};
  const Device device = DeviceOfStream("sycl", &queue);
  EXPECT_EQ(device.get(), Device("sycl:0").get());
  const auto usm_kind = [&](forebay_memory_kind kind) {
    const Buffer block(Pool(device, kind), 1000, &queue);
    return sycl::get_pointer_type(block.data(), queue.get_context());
  };
  EXPECT_EQ(usm_kind(FOREBAY_DEVICE_MEMORY), sycl::usm::alloc::device);
  EXPECT_EQ(usm_kind(FOREBAY_PINNED_MEMORY), sycl::usm::alloc::host);
  EXPECT_EQ(usm_kind(FOREBAY_MANAGED_MEMORY), sycl::usm::alloc::shared);
}

using CopiesOfAQueue = OwnQueues<SyclQueues>;

TEST_F(CopiesOfAQueue, LeaveNoFastPathToAnAddressThatIsUnregistered) {
  sycl::queue slot = Native(first_);
  Check(forebay_stream_register(device_.get(), &slot));
  void* block = Allocate(&slot);
  Check(forebay_stream_register(device_.get(), first_));
  Check(forebay_stream_unregister(device_.get(), &slot));
  slot = Native(second_);

  BeginSlowRead(first_, block);
  Check(forebay_free_on(block, first_));
  ASSERT_EQ(Allocate(&slot), block);
  SyclQueues::Fill(&slot, block, 2, kBytes);
  ReleaseSoon();
  EXPECT_EQ(CorruptedBytes(), 0U);
  Check(forebay_free(block));
  Check(forebay_stream_unregister(device_.get(), first_));
}

}  // namespace

INSTANTIATE_TYPED_TEST_SUITE_P(Sycl, OwnQueues, SyclQueues);

}  // namespace forebay::test
