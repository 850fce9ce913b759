// Rules for memory that more than one party uses: the CPU, other devices and other processes.
#include <unistd.h>

#include <cstring>

#include "tests/device/conformance.h"
#include "tests/device/partner.h"
#include "tests/support/status.h"

#define SKIP_WITHOUT_PEER(name)                                                       \
  if (Must(backend().DeviceCount()) < 2) GTEST_SKIP() << "there is no second device"; \
  Device& name = *Must(backend().Open(1))

namespace forebay::test {
namespace {

void FillAndWait(Device& device, Range range, uint8_t value) {
  EXPECT_OK(Must(device.copies())->Fill(range.begin, value, range.size(), nullptr));
  EXPECT_OK(device.SynchronizeStream(nullptr));
}

// ---- Pinned and managed memory ----

TEST_P(Conformance, TheCpuAndEveryDeviceUseTheOtherKindsOfMemoryAtOneAddress) {
  SKIP_WITHOUT(copier, copies);
  const Range plain = NewMemory(4);
  Device& last = *Must(backend().Open(Must(backend().DeviceCount()) - 1));
  Stream stream = NewStream();
  if (Sources().size() == 1) GTEST_SKIP() << "it has neither pinned nor managed memory";
  for (MemorySource* source : Sources()) {
    if (source == &device()) continue;
    const Range memory = At(Must(source->Allocate(8)), 8);
    auto* const bytes = static_cast<uint8_t*>(ToPointer(memory.begin));
    EXPECT_EQ(memory.begin % device().traits().min_chunk, 0U);
    std::memset(bytes, 1, memory.size());
    FillAndWait(last, At(memory.begin + 1, 1), 2);
    EXPECT_OK(copier.Fill(memory.begin + 2, 3, 1, stream));
    EXPECT_OK(copier.CopyToDevice(plain.begin, bytes, 4, stream));
    EXPECT_OK(copier.CopyWithin(memory.begin + 4, plain.begin, 4, stream));
    EXPECT_OK(device().SynchronizeStream(stream));
    EXPECT_EQ(Bytes(bytes, bytes + 8), (Bytes{1, 2, 3, 1, 1, 2, 3, 1}));
    EXPECT_OK(source->Free(memory));
  }
}

// ---- Peers ----

TEST_P(Conformance, APeerCopyNeedsNoAccess) {
  SKIP_WITHOUT(peers, peers);
  SKIP_WITHOUT(copier, copies);
  SKIP_WITHOUT_PEER(peer);
  const Range near = NewMemory(4);
  const Range far = At(Must(peer.Allocate(4)), 4);
  Stream stream = NewStream();
  EXPECT_OK(copier.Fill(near.begin, 5, 4, stream));
  EXPECT_OK(peers.CopyToPeer(peer, far.begin, near.begin, 4, stream));
  EXPECT_OK(device().SynchronizeStream(stream));
  EXPECT_EQ(Read(peer, far, nullptr), Bytes(4, 5));
  EXPECT_OK(peer.Free(far));
}

TEST_P(Conformance, APeerUsesPlainAllocationsOnceAdmittedAndMappingsOnceGranted) {
  SKIP_WITHOUT(peers, peers);
  SKIP_WITHOUT(copier, copies);
  SKIP_WITHOUT_PEER(peer);
  const Range earlier = NewMemory(4);
  const absl::Status admitted = peers.Admit(peer);
  if (CodeOf(admitted) == FOREBAY_UNIMPLEMENTED) GTEST_SKIP() << admitted.message();
  ASSERT_OK(admitted);
  EXPECT_OK(peers.Admit(peer));
  const auto expect_shared = [&](Range memory) {
    FillAndWait(peer, memory, 6);
    EXPECT_EQ(Read(device(), memory, nullptr), Bytes(memory.size(), 6));
  };
  expect_shared(earlier);
  expect_shared(NewMemory(4 * kKiB));

  SKIP_WITHOUT(pages, virtual_memory);
  const Range range = NewReservation();
  MapPage(range);
  ASSERT_OK(peers.Grant(range, peer));
  expect_shared(At(range.begin, 4));
  EXPECT_OK(pages.Unmap(range));
}

// ---- Other processes. The second one exports. ----

TEST_P(Conformance, AnImportedHandleSharesItsBytesAndOutlivesTheExporter) {
  SKIP_WITHOUT(sharing, sharing);
  SKIP_WITHOUT(pages, virtual_memory);
  SKIP_WITHOUT(copier, copies);
  const Range range = NewReservation();
  const Range tail = At(range.end - 2, 2);
  Partner partner;
  if (partner.is_second()) {
    const auto neighbour = Must(pages.Create(range.size()));
    const auto handle = Must(pages.Create(range.size()));
    partner.SendDescriptor(Must(sharing.ExportHandle(handle)));
    MapPage(range, handle);
    FillAndWait(device(), tail, 1);
    partner.Meet();
    partner.Meet();
    EXPECT_EQ(Read(device(), tail, nullptr), (Bytes{2, 1}));
    EXPECT_OK(pages.Release(neighbour));
  } else {
    const int descriptor = partner.ReceiveDescriptor();
    MapPage(range, Must(sharing.ImportHandle(descriptor, range.size())));
    close(descriptor);
    partner.Meet();
    FillAndWait(device(), At(tail.begin, 1), 2);
    partner.Meet();
    partner.Join();
    EXPECT_EQ(Read(device(), tail, nullptr), (Bytes{2, 1}));
  }
  EXPECT_OK(pages.Unmap(range));
}

TEST_P(Conformance, EachImportOfAnAllocationSharesItsBytesAndIsClosedOnce) {
  SKIP_WITHOUT(sharing, sharing);
  SKIP_WITHOUT(copier, copies);
  const Range own = NewMemory(2 * kMiB);
  const auto token = sharing.ExportAllocation(own);
  if (CodeOf(token.status()) == FOREBAY_UNIMPLEMENTED) GTEST_SKIP() << token.status().message();
  Partner partner;
  if (partner.is_second()) {
    FillAndWait(device(), At(own.end - 2, 2), 1);
    partner.Send(Must(token));
    partner.Meet();
    EXPECT_EQ(Read(device(), At(own.end - 2, 2), nullptr), (Bytes{2, 1}));
    return;
  }
  const auto theirs = partner.Receive<Sharing::Token>();
  const Range first = At(Must(sharing.ImportAllocation(theirs, own.size())), own.size());
  const Range second = At(Must(sharing.ImportAllocation(theirs, own.size())), own.size());
  FillAndWait(device(), At(first.end - 2, 1), 2);
  EXPECT_OK(sharing.CloseAllocation(first));
  EXPECT_EQ(Read(device(), At(second.end - 2, 2), nullptr), (Bytes{2, 1}));
  EXPECT_OK(sharing.CloseAllocation(second));
  partner.Meet();
}

TEST_P(Conformance, ASharedEventHoldsTheImportersStreamUntilTheExportersWorkIsComplete) {
  SKIP_WITHOUT(sharing, sharing);
  Stream stream = NewStream();
  Partner partner;
  if (partner.is_second()) {
    const Sharing::SharedEvent shared = Must(sharing.CreateSharedEvent());
    Hold(stream);
    EXPECT_OK(device().RecordEvent(shared.event, stream));
    partner.Send(shared.token);
    partner.Meet();
    Release();
    EXPECT_TRUE(Completes(shared.event));
    partner.Meet();
    EXPECT_OK(device().DestroyEvent(shared.event));
    return;
  }
  Event opened = Must(sharing.OpenSharedEvent(partner.Receive<Sharing::Token>()));
  EXPECT_OK(device().WaitEvent(stream, opened));
  EXPECT_TRUE(StaysPending(Recorded(stream)));
  EXPECT_FALSE(Must(device().QueryEvent(opened)));
  partner.Meet();
  EXPECT_OK(device().SynchronizeStream(stream));
  EXPECT_TRUE(Must(device().QueryEvent(opened)));
  EXPECT_OK(device().DestroyEvent(opened));
  partner.Meet();
}

}  // namespace
}  // namespace forebay::test
