// The tests over the stand-in prove something only if it is as strict as it claims.

#include "tests/cuda/stand_in/stand_in.h"

#include <sys/wait.h>
#include <unistd.h>

#include <future>
#include <thread>

#include "device/address.h"
#include "tests/support/status.h"

namespace forebay::cuda {
namespace {

using ::testing::Contains;
using ::testing::HasSubstr;
using ::testing::IsEmpty;

constexpr size_t kPage = 2 * kMiB;

#define EXPECT_SUCCESS(call) EXPECT_EQ(call, Result::kSuccess)
#define EXPECT_REFUSED(call, result)                                \
  do {                                                              \
    EXPECT_EQ(call, result);                                        \
    EXPECT_THAT(stand_in::TakeRefusals(), testing::Not(IsEmpty())); \
  } while (false)

CUstream NewStream(unsigned flags = kStreamNonBlocking) {
  CUstream stream = nullptr;
  EXPECT_SUCCESS(cuStreamCreateWithPriority(&stream, flags, 0));
  return stream;
}

CUevent NewEvent() {
  CUevent event = nullptr;
  EXPECT_SUCCESS(cuEventCreate(&event, kEventDisableTiming));
  return event;
}

class StandIn : public testing::Test {
 protected:
  void SetUp() override { Start({}); }
  void TearDown() override { EXPECT_THAT(stand_in::TakeRefusals(), IsEmpty()); }

  void Start(const stand_in::Settings& settings) {
    stand_in::Reset(settings);
    EXPECT_SUCCESS(cuInit(0));
    EXPECT_SUCCESS(cuDevicePrimaryCtxRetain(&first, 0));
    EXPECT_SUCCESS(cuDevicePrimaryCtxRetain(&second, 1));
    EXPECT_SUCCESS(cuCtxSetCurrent(first));
  }

  CUcontext first = nullptr;
  CUcontext second = nullptr;
  CUdeviceptr address = 0;
};

TEST_F(StandIn, RefusesCallsBeforeInit) {
  stand_in::Reset();
  int count = 0;
  EXPECT_REFUSED(cuDeviceGetCount(&count), kNotInitialized);
  EXPECT_REFUSED(cuInit(1), kInvalidValue);
}

TEST_F(StandIn, RefusesCallsWithNoLiveContext) {
  EXPECT_SUCCESS(cuDevicePrimaryCtxRelease_v2(0));
  EXPECT_REFUSED(cuMemAlloc_v2(&address, 1), kContextIsDestroyed);
  EXPECT_REFUSED(cuDevicePrimaryCtxRelease_v2(0), kInvalidContext);
  EXPECT_SUCCESS(cuCtxSetCurrent(nullptr));
  EXPECT_REFUSED(cuMemAlloc_v2(&address, 1), kInvalidContext);
  EXPECT_REFUSED(cuCtxPopCurrent_v2(&first), kInvalidContext);
}

TEST_F(StandIn, RefusesHandlesOfAnotherContext) {
  CUstream stream = NewStream();
  CUevent event = NewEvent();
  EXPECT_SUCCESS(cuMemAlloc_v2(&address, 1));
  EXPECT_SUCCESS(cuCtxSetCurrent(second));
  EXPECT_REFUSED(cuEventRecord(event, NewStream()), kInvalidHandle);
  EXPECT_REFUSED(cuEventRecord(NewEvent(), stream), kInvalidHandle);
  EXPECT_REFUSED(cuCtxRecordEvent(first, NewEvent()), kInvalidHandle);
  EXPECT_REFUSED(cuMemFree_v2(address), kInvalidValue);
}

TEST_F(StandIn, RefusesDeadHandles) {
  CUstream stream = NewStream();
  CUevent event = NewEvent();
  EXPECT_SUCCESS(cuMemAlloc_v2(&address, 1));
  EXPECT_SUCCESS(cuStreamDestroy_v2(stream));
  EXPECT_SUCCESS(cuEventDestroy_v2(event));
  EXPECT_SUCCESS(cuMemFree_v2(address));
  EXPECT_REFUSED(cuStreamQuery(stream), kInvalidHandle);
  EXPECT_REFUSED(cuEventQuery(event), kInvalidHandle);
  EXPECT_REFUSED(cuMemFree_v2(address), kInvalidValue);
  EXPECT_REFUSED(cuMemsetD8Async(address, 0, 1, nullptr), kInvalidValue);
  EXPECT_REFUSED(cuStreamDestroy_v2(nullptr), kInvalidHandle);
}

TEST_F(StandIn, RefusesBadFlagsAndZeroSizes) {
  CUstream stream = nullptr;
  CUevent event = nullptr;
  CUmemGenericAllocationHandle handle = 0;
  const AllocationProperties properties;
  EXPECT_REFUSED(cuStreamCreateWithPriority(&stream, 2, 0), kInvalidValue);
  EXPECT_REFUSED(cuEventCreate(&event, 8), kInvalidValue);
  EXPECT_REFUSED(cuStreamWaitEvent(nullptr, NewEvent(), 1), kInvalidValue);
  EXPECT_REFUSED(cuMemCreate(&handle, kPage, &properties, 1), kInvalidValue);
  EXPECT_REFUSED(cuMemAddressReserve(&address, kPage, 3, 0, 0), kInvalidValue);
  EXPECT_REFUSED(cuMemAlloc_v2(&address, 0), kInvalidValue);
  EXPECT_REFUSED(cuMemCreate(&handle, 0, &properties, 0), kInvalidValue);
  EXPECT_REFUSED(cuMemAddressReserve(&address, 0, 0, 0, 0), kInvalidValue);
}

TEST_F(StandIn, RefusesMappingsThatAreNotWholeAndAligned) {
  CUmemGenericAllocationHandle handle = 0;
  const AllocationProperties properties;
  const AccessDescription access;
  EXPECT_REFUSED(cuMemCreate(&handle, kPage + 4096, &properties, 0), kInvalidValue);
  EXPECT_SUCCESS(cuMemCreate(&handle, 2 * kPage, &properties, 0));
  EXPECT_SUCCESS(cuMemAddressReserve(&address, 4 * kPage, 0, 0, 0));
  EXPECT_REFUSED(cuMemMap(address + 4096, 2 * kPage, 0, handle, 0), kInvalidValue);
  EXPECT_REFUSED(cuMemMap(address, kPage, 0, handle, 0), kInvalidValue);
  EXPECT_REFUSED(cuMemMap(address, kPage, kPage, handle, 0), kNotSupported);
  EXPECT_SUCCESS(cuMemMap(address, 2 * kPage, 0, handle, 0));
  EXPECT_REFUSED(cuMemMap(address, 2 * kPage, 0, handle, 0), kInvalidValue);
  EXPECT_REFUSED(cuMemsetD8Async(address, 0, 1, nullptr), kInvalidValue);  // no access yet
  EXPECT_REFUSED(cuMemSetAccess(address, 3 * kPage, &access, 1), kInvalidValue);
  EXPECT_REFUSED(cuMemUnmap(address, kPage), kInvalidValue);
  EXPECT_REFUSED(cuMemAddressFree(address, 4 * kPage), kInvalidValue);
}

TEST_F(StandIn, AnUnsafeCallOnAnyThreadEndsAGlobalCapture) {
  CUstream stream = NewStream();
  CUevent event = NewEvent();
  const std::vector<std::function<Result()>> unsafe_calls = {
      [&] { return cuMemAlloc_v2(&address, 1); },  [&] { return cuEventQuery(event); },
      [&] { return cuStreamSynchronize(stream); }, [&] { return cuCtxRecordEvent(first, event); },
      [&] { return cuCtxSynchronize(); },
  };
  for (const auto& call : unsafe_calls) {
    EXPECT_SUCCESS(cuStreamBeginCapture_v2(stream, CaptureMode::kGlobal));
    std::thread([&] {
      EXPECT_SUCCESS(cuCtxSetCurrent(first));
      EXPECT_REFUSED(call(), kCaptureUnsupported);
    }).join();
    CUgraph graph = nullptr;
    EXPECT_EQ(cuStreamEndCapture(stream, &graph), kCaptureInvalidated);
  }
}

TEST_F(StandIn, RefusesToQueryACapturedEvent) {
  CUstream stream = NewStream();
  CUevent event = NewEvent();
  CUgraph graph = nullptr;
  EXPECT_SUCCESS(cuStreamBeginCapture_v2(stream, CaptureMode::kGlobal));
  EXPECT_SUCCESS(cuEventRecord(event, stream));
  EXPECT_SUCCESS(cuStreamEndCapture(stream, &graph));
  EXPECT_REFUSED(cuEventQuery(event), kCapturedEvent);
}

TEST_F(StandIn, RefusesCallsFromAHostFunction) {
  Result result = Result::kSuccess;
  const auto call_driver = [](void* out) { *static_cast<Result*>(out) = cuCtxSynchronize(); };
  EXPECT_SUCCESS(cuLaunchHostFunc(nullptr, call_driver, &result));
  EXPECT_SUCCESS(cuCtxSynchronize());
  EXPECT_REFUSED(result, kNotPermitted);
}

TEST_F(StandIn, AnOlderVersionLacksTheNewerCalls) {
  Start({.version = 12020});
  EXPECT_REFUSED(cuCtxRecordEvent(first, NewEvent()), kNotSupported);
}

TEST_F(StandIn, AnswersDeinitializedAfterShutdown) {
  stand_in::ShutDown();
  EXPECT_EQ(cuMemAlloc_v2(&address, 1), Result::kDeinitialized);
}

TEST_F(StandIn, RefusesAndCountsCallsFromAForkedChild) {
  const uint64_t before = stand_in::CallsFromForkedChildren();
  const pid_t child = fork();
  if (child == 0) _exit(cuMemAlloc_v2(&address, 1) == kNotInitialized ? 0 : 1);
  int status = -1;
  ASSERT_EQ(waitpid(child, &status, 0), child);
  EXPECT_EQ(status, 0);
  EXPECT_EQ(stand_in::CallsFromForkedChildren(), before + 1);
}

TEST_F(StandIn, ReportsAWaitThatWouldHang) {
  CUstream stream = NewStream();
  CUevent event = NewEvent();
  stand_in::SetStalled(0, stream, true);
  EXPECT_SUCCESS(cuEventRecord(event, stream));
  EXPECT_SUCCESS(cuEventSynchronize(event));
  EXPECT_THAT(stand_in::TakeRefusals(), Contains(HasSubstr("hang")));
}

TEST_F(StandIn, WorkCompletesByItself) {
  CUevent event = NewEvent();
  EXPECT_SUCCESS(cuEventRecord(event, NewStream()));
  int polls = 0;
  while (polls < 1000 && cuEventQuery(event) == Result::kNotReady) ++polls;
  EXPECT_LT(polls, 1000);

  std::promise<void> ran;
  const auto signal = [](void* promise) { static_cast<std::promise<void>*>(promise)->set_value(); };
  std::future<void> done = ran.get_future();
  EXPECT_SUCCESS(cuLaunchHostFunc(nullptr, signal, &ran));
  done.wait();  // with no further call
  EXPECT_SUCCESS(cuCtxSynchronize());
}

}  // namespace
}  // namespace forebay::cuda
