// Further conformance rules, for the cuda device alone: it disturbs no capture. They run on the
// stand-in, and in the GPU check.

#include <unistd.h>

#include <future>

#include "device/cuda/driver_api.h"
#include "tests/device/conformance.h"
#include "tests/support/status.h"

namespace forebay::test {
namespace {

void UseSource(const absl::StatusOr<MemorySource*>& source) {
  if (!source.ok()) return;
  const Address address = Must((*source)->Allocate(kMiB));
  EXPECT_OK((*source)->Memory());
  EXPECT_OK((*source)->Free({address, address + kMiB}));
}

void UseStreamsAndEvents(Device& device) {
  Stream stream = Must(device.CreateStream(0));
  Event event = Must(device.CreateEvent());
  EXPECT_OK(device.InspectStream(stream));
  EXPECT_OK(device.EnqueueCallback(stream, [](void*) {}, nullptr));
  EXPECT_OK(device.RecordEvent(event, stream));
  EXPECT_OK(device.WaitEvent(stream, event));
  EXPECT_OK(device.QueryEvent(event));
  EXPECT_OK(device.QueryStream(stream));
  EXPECT_OK(device.SynchronizeEvent(event));
  EXPECT_OK(device.SynchronizeStream(stream));

  Graphs& graphs = *Must(device.graphs());
  EXPECT_OK(graphs.BeginCapture(stream, FOREBAY_CAPTURE_RELAXED));
  EXPECT_OK(device.EnqueueCallback(stream, [](void*) {}, nullptr));
  const Graphs::Graph graph = Must(graphs.EndCapture(stream));
  EXPECT_OK(graphs.LaunchGraph(graph, stream));
  EXPECT_OK(graphs.DestroyGraph(graph));
  EXPECT_OK(device.SynchronizeStream(stream));

  EXPECT_OK(device.DestroyEvent(event));
  EXPECT_OK(device.DestroyStream(stream));
}

void UseCopies(Device& device) {
  Copies& copies = *Must(device.copies());
  Stream stream = Must(device.CreateStream(0));
  const Address address = Must(device.Allocate(2));
  uint8_t pageable = 0;
  EXPECT_OK(copies.Fill(address, 1, 2, stream));
  EXPECT_OK(copies.CopyToDevice(address, &pageable, 1, stream));
  EXPECT_OK(copies.CopyWithin(address + 1, address, 1, stream));
  EXPECT_OK(copies.CopyToHost(&pageable, address, 1, stream));
  EXPECT_OK(device.SynchronizeStream(stream));
  EXPECT_OK(device.Free({address, address + 2}));
  EXPECT_OK(device.DestroyStream(stream));
}

void UseSharing(Device& device) {
  const absl::StatusOr<Sharing*> sharing = device.sharing();
  if (!sharing.ok()) return;
  const Address address = Must(device.Allocate(2 * kMiB));
  EXPECT_OK((*sharing)->ExportAllocation({address, address + 2 * kMiB}));
  EXPECT_OK(device.Free({address, address + 2 * kMiB}));
  EXPECT_OK(device.DestroyEvent(Must((*sharing)->CreateSharedEvent()).event));
}

// `peer` may be null.
void UseVirtualMemory(Device& device, Device* peer) {
  if (!device.virtual_memory().ok()) return;
  VirtualMemory& memory = **device.virtual_memory();
  const size_t bytes = device.traits().granularity;
  const Address address = Must(memory.Reserve(bytes));
  const Range range{address, address + bytes};
  const VirtualMemory::Handle handle = Must(memory.Create(bytes));
  EXPECT_OK(memory.Map(range, handle));
  EXPECT_OK(memory.SetAccess(range));
  if (peer != nullptr && CodeOf(Must(device.peers())->Admit(*peer)) != FOREBAY_UNIMPLEMENTED) {
    EXPECT_OK(Must(device.peers())->Grant(range, *peer));
  }
  if (const absl::StatusOr<Sharing*> sharing = device.sharing(); sharing.ok()) {
    const absl::StatusOr<int> descriptor = (*sharing)->ExportHandle(handle);
    if (CodeOf(descriptor.status()) != FOREBAY_UNIMPLEMENTED) {
      EXPECT_OK(memory.Release(Must((*sharing)->ImportHandle(Must(descriptor), bytes))));
      close(*descriptor);
    }
  }
  EXPECT_OK(memory.Unmap(range));
  EXPECT_OK(memory.Release(handle));
  EXPECT_OK(memory.Unreserve(range));
}

void UseEverything(Backend& backend) {
  Device& device = *Must(backend.Open(0));
  Device* const peer = Must(backend.DeviceCount()) > 1 ? Must(backend.Open(1)) : nullptr;
  if (peer != nullptr) {
    EXPECT_OK(peer->Memory());  // the first time, this makes a context and releases it
  }
  UseSource(&device);
  UseSource(device.pinned_memory());
  UseSource(device.managed_memory());
  UseStreamsAndEvents(device);
  UseCopies(device);
  UseVirtualMemory(device, peer);
  UseSharing(device);
}

TEST_P(Conformance, CudaCapturesSurviveEveryOtherCallInEveryModeOnEitherThread) {
  Graphs& graphs = *Must(device().graphs());
  Stream stream = NewStream();
  for (const auto mode :
       {FOREBAY_CAPTURE_GLOBAL, FOREBAY_CAPTURE_THREAD_LOCAL, FOREBAY_CAPTURE_RELAXED}) {
    for (const auto thread : {std::launch::deferred, std::launch::async}) {
      SCOPED_TRACE(testing::Message()
                   << "mode " << mode << ", on "
                   << (thread == std::launch::async ? "another" : "its own") << " thread");
      ASSERT_OK(graphs.BeginCapture(stream, mode));
      std::async(thread, UseEverything, std::ref(backend())).get();
      EXPECT_OK(device().RecordEvent(NewEvent(), nullptr));
      EXPECT_OK(device().SynchronizeStream(nullptr));
      EXPECT_OK(graphs.DestroyGraph(Must(graphs.EndCapture(stream))));
    }
  }
}

TEST_P(Conformance, CudaCapturesOfABlockingStreamSurviveCallsThatNeedTheLegacyStream) {
  Graphs& graphs = *Must(device().graphs());
  Stream blocking = ToPointer(cuda::kPerThreadStream);
  const Range memory = NewMemory(kKiB);
  Event event = Recorded(nullptr);
  const auto refused = FailsWith(FOREBAY_STREAM_CAPTURING, "blocking stream");

  ASSERT_OK(graphs.BeginCapture(blocking, FOREBAY_CAPTURE_GLOBAL));
  for (Stream legacy : {Stream{}, ToPointer(cuda::kLegacyStream)}) {
    EXPECT_FALSE(Must(graphs.Locate(legacy)).has_value());
    EXPECT_THAT(device().RecordEvent(event, legacy), refused);
    EXPECT_THAT(device().WaitEvent(legacy, event), refused);
    EXPECT_THAT(device().QueryStream(legacy), refused);
    EXPECT_THAT(device().SynchronizeStream(legacy), refused);
    EXPECT_THAT(device().EnqueueCallback(legacy, [](void*) {}, nullptr), refused);
    EXPECT_THAT(Must(device().copies())->Fill(memory.begin, 0, 1, legacy), refused);
  }
  EXPECT_THAT(device().Synchronize(), refused);
  if (device().device_events().ok()) {
    EXPECT_THAT(Must(device().device_events())->RecordDeviceEvent(event), refused);
  }
  UseEverything(backend());
  EXPECT_OK(graphs.DestroyGraph(Must(graphs.EndCapture(blocking))));
  EXPECT_OK(device().RecordEvent(event, nullptr));
}

}  // namespace
}  // namespace forebay::test
