// Tests for a real asynchronous device, on queues of the program's own. `Queues` has:
//
//   forebay_stream New();  a new in-order queue, all of one context that Forebay has not seen
//   void Drop(stream);     lets go of it, without waiting
//   void Hold(stream);     keeps its later work from running, until Release()
//   void Fill(stream, block, value, bytes), void CopyOut(stream, to, block, bytes), void
//   Wait(stream) forebay_stream OutOfOrder(), and kBackend
#pragma once

#include <algorithm>
#include <chrono>
#include <thread>
#include <vector>

#include "forebay/devices.hpp"
#include "tests/support/outcome.h"

namespace forebay::test {

template <class Queues>
class OwnQueues : public testing::Test {
 protected:
  static constexpr size_t kBytes = size_t{8} << 20;

  void* Allocate(forebay_stream stream) {
    void* block = nullptr;
    Check(forebay_allocate(pool_.get(), kBytes, stream, &block));
    return block;
  }

  // Queues a write and a read of it, with a pause between them.
  void BeginSlowRead(forebay_stream stream, void* block) {
    queues_.Fill(stream, block, 1, kBytes);
    queues_.Wait(stream);
    queues_.Hold(stream);
    queues_.CopyOut(stream, read_.data(), block, kBytes);
  }

  // For a test whose own thread will be made to wait.
  std::jthread ReleaseSoon() {
    return std::jthread([this] {
      std::this_thread::sleep_for(std::chrono::milliseconds(100));
      queues_.Release();
    });
  }

  size_t CorruptedBytes() {
    device_.synchronize();
    return kBytes - std::ranges::count(read_, 1);
  }

  Queues queues_;
  forebay_stream first_ = queues_.New();
  forebay_stream second_ = queues_.New();
  const Device device_ = DeviceOfStream(Queues::kBackend, first_);
  const Pool pool_{device_, "one block", "limit=8MiB"};
  std::vector<uint8_t> read_ = std::vector<uint8_t>(kBytes);
};

TYPED_TEST_SUITE_P(OwnQueues);

// The control: a cache that knew nothing of streams would do just this.
TYPED_TEST_P(OwnQueues, ReuseWithoutStreamOrderCorruptsEveryByte) {
  void* block = this->Allocate(this->first_);
  this->BeginSlowRead(this->first_, block);
  this->queues_.Fill(this->second_, block, 2, this->kBytes);
  this->queues_.Wait(this->second_);
  this->queues_.Release();
  EXPECT_EQ(this->CorruptedBytes(), this->kBytes);
  Check(forebay_free(block));
}

TYPED_TEST_P(OwnQueues, ReuseThroughForebayCorruptsNoneAndTheHostDoesNotWait) {
  for (const bool registered : {false, true}) {
    if (registered) Check(forebay_stream_register(this->device_.get(), this->first_));
    void* block = this->Allocate(this->first_);
    this->BeginSlowRead(this->first_, block);
    Check(registered ? forebay_free(block) : forebay_free_on(block, this->first_));
    ASSERT_EQ(this->Allocate(this->second_), block);
    this->queues_.Fill(this->second_, block, 2, this->kBytes);
    this->ReleaseSoon();
    EXPECT_EQ(this->CorruptedBytes(), 0U);
    EXPECT_EQ(this->pool_.stats().host_waits, 0U);
    Check(forebay_free_on(block, this->second_));
  }
  Check(forebay_stream_unregister(this->device_.get(), this->first_));
}

TYPED_TEST_P(OwnQueues, WorkOfAQueueThatIsGoneIsStillWaitedFor) {
  void* block = this->Allocate(this->first_);
  this->BeginSlowRead(this->first_, block);
  this->queues_.Drop(this->first_);
  Check(forebay_free(block));
  const std::jthread releasing = this->ReleaseSoon();
  forebay_stream successor = this->queues_.New();
  ASSERT_EQ(this->Allocate(successor), block);
  this->queues_.Fill(successor, block, 2, this->kBytes);
  EXPECT_EQ(this->CorruptedBytes(), 0U);
  Check(forebay_free_on(block, successor));
}

TYPED_TEST_P(OwnQueues, EachContextIsADeviceThatRefusesOtherQueues) {
  const Device standard(TypeParam::kBackend);
  EXPECT_NE(this->device_.get(), standard.get());
  EXPECT_EQ(DeviceOfStream(TypeParam::kBackend, this->second_).get(), this->device_.get());
  EXPECT_EQ(DeviceOfStream(TypeParam::kBackend, Stream(standard).get()).get(), standard.get());
  void* block = nullptr;
  EXPECT_FAILS(forebay_allocate(Pool(standard).get(), 1, this->first_, &block),
               FOREBAY_INVALID_ARGUMENT, "another context");
  EXPECT_FAILS(forebay_allocate(this->pool_.get(), 1, this->queues_.OutOfOrder(), &block),
               FOREBAY_INVALID_ARGUMENT, "out of order");
}

REGISTER_TYPED_TEST_SUITE_P(OwnQueues, ReuseWithoutStreamOrderCorruptsEveryByte,
                            ReuseThroughForebayCorruptsNoneAndTheHostDoesNotWait,
                            WorkOfAQueueThatIsGoneIsStillWaitedFor,
                            EachContextIsADeviceThatRefusesOtherQueues);

}  // namespace forebay::test
