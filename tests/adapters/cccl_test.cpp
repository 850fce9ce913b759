#include "forebay/cccl.hpp"

#include "tests/adapters/fixture.h"

namespace forebay {
namespace {

using cuda::mr::device_accessible;
using cuda::mr::host_accessible;

// Calls go through CCCL's own type-erased reference, as those of a library would.
#if CCCL_VERSION >= 3001000
using AnyResource = cuda::mr::resource_ref<device_accessible>;
void* Allocate(AnyResource any, size_t bytes, cuda::stream_ref stream) {
  return any.allocate(stream, bytes, 256);
}
void Free(AnyResource any, void* block, size_t bytes, cuda::stream_ref stream) {
  any.deallocate(stream, block, bytes, 256);
}
void* AllocateNow(AnyResource any, size_t bytes, size_t alignment) {
  return any.allocate_sync(bytes, alignment);
}
void FreeNow(AnyResource any, void* block, size_t bytes, size_t alignment) {
  any.deallocate_sync(block, bytes, alignment);
}
#else
using AnyResource = cuda::mr::async_resource_ref<device_accessible>;
void* Allocate(AnyResource any, size_t bytes, cuda::stream_ref stream) {
  return any.allocate_async(bytes, 256, stream);
}
void Free(AnyResource any, void* block, size_t bytes, cuda::stream_ref stream) {
  any.deallocate_async(block, bytes, 256, stream);
}
void* AllocateNow(AnyResource any, size_t bytes, size_t alignment) {
  return any.allocate(bytes, alignment);
}
void FreeNow(AnyResource any, void* block, size_t bytes, size_t alignment) {
  any.deallocate(block, bytes, alignment);
}
#endif

static_assert(cuda::mr::resource_with<DeviceResource, device_accessible>);
static_assert(!cuda::mr::resource_with<DeviceResource, host_accessible>);
static_assert(cuda::mr::resource_with<PinnedResource, host_accessible, device_accessible>);
static_assert(cuda::mr::resource_with<ManagedResource, host_accessible, device_accessible>);

cuda::stream_ref Ref(const Stream& stream) { return static_cast<cudaStream_t>(stream.get()); }

using Cccl = AdapterTest;

TEST_F(Cccl, EachResourceDrawsOnThePoolOfItsKind) {
  const auto expect_kind = [&](auto resource, forebay_memory_kind kind) {
    void* const block = AllocateNow(resource, 1000, 4096);
    EXPECT_TRUE(IsAligned(block, 4096));
    EXPECT_EQ(Pool(gpu, kind).stats().requested_bytes, 1000);
    FreeNow(resource, block, 1000, 4096);
  };
  expect_kind(DeviceResource(gpu), FOREBAY_DEVICE_MEMORY);
  expect_kind(PinnedResource(gpu), FOREBAY_PINNED_MEMORY);
  expect_kind(ManagedResource(gpu), FOREBAY_MANAGED_MEMORY);
}

TEST_F(Cccl, ReuseIsOrderedBehindTheStreamThatFrees) {
  DeviceResource resource(gpu);
  const Stream producer(gpu);
  const Stream consumer(gpu);
  void* const first = Allocate(resource, 4 * kMiB, Ref(producer));
  Use(first, 4 * kMiB, consumer.get());
  Free(resource, first, 4 * kMiB, Ref(consumer));

  void* const second = Allocate(resource, 4 * kMiB, Ref(producer));
  EXPECT_NE(second, first);
  Use(second, 4 * kMiB, producer.get());
  Free(resource, second, 4 * kMiB, Ref(producer));
  EXPECT_EQ(counters().host_waits, 0);
}

TEST_F(Cccl, AnyStreamMayUseSynchronousMemoryAtOnce) {
  DeviceResource resource(gpu);
  const Stream other(gpu);
  void* const first = Allocate(resource, 4 * kMiB, cudaStream_t{});
  Use(first, 4 * kMiB, nullptr);
  Free(resource, first, 4 * kMiB, cudaStream_t{});

  void* const second = AllocateNow(resource, 4 * kMiB, 256);
  ASSERT_EQ(second, first);
  Use(second, 4 * kMiB, other.get());  // a violation, were the first work still running
  other.synchronize();
  FreeNow(resource, second, 4 * kMiB, 256);
}

TEST_F(Cccl, ResourcesAreEqualIfTheirPoolsAre) {
  DeviceResource one(gpu);
  DeviceResource same(gpu);
  DeviceResource named(gpu, Pool(gpu, "named"));
  EXPECT_TRUE(AnyResource(one) == AnyResource(same));
  EXPECT_TRUE(AnyResource(one) != AnyResource(named));
}

TEST_F(Cccl, AFailureThrows) {
  DeviceResource resource(gpu);
  EXPECT_THROW(AllocateNow(resource, 2 * kCapacity, 256), std::bad_alloc);
  EXPECT_THROW(static_cast<void>(resource.allocate_sync(1000, 48)), Error);
}

}  // namespace
}  // namespace forebay
