// Rules for memory that more than one party uses: the CPU, other devices and other processes.
#include <unistd.h>

#include <cstring>

#include "device/conformance/trial.h"

namespace forebay::conformance {
namespace {

void FillAndWait(Device& device, Range range, uint8_t value) {
  Must(Must(device.copies())->Fill(range.begin, value, range.size(), nullptr));
  Must(device.SynchronizeStream(nullptr));
}

// ---- Pinned and managed memory ----

FOREBAY_RULE("the CPU, the device and a peer use the other kinds of memory at one address") {
  auto& copier = Need(device().copies());
  const Range plain = NewMemory(4);
  Device& other = Peer() != nullptr ? *Peer() : device();
  Stream stream = NewStream();
  if (Sources().size() == 1) Skip("it has neither pinned nor managed memory");
  for (MemorySource* source : Sources()) {
    if (source == &device()) continue;
    const Range memory = At(Must(source->Allocate(8)), 8);
    auto* const bytes = static_cast<uint8_t*>(ToPointer(memory.begin));
    REQUIRE(memory.begin % device().traits().min_chunk == 0U);
    std::memset(bytes, 1, memory.size());
    FillAndWait(other, At(memory.begin + 1, 1), 2);
    Must(copier.Fill(memory.begin + 2, 3, 1, stream));
    Must(copier.CopyToDevice(plain.begin, bytes, 4, stream));
    Must(copier.CopyWithin(memory.begin + 4, plain.begin, 4, stream));
    Must(device().SynchronizeStream(stream));
    REQUIRE(Bytes(bytes, bytes + 8) == (Bytes{1, 2, 3, 1, 1, 2, 3, 1}));
    Must(source->Free(memory));
  }
}

// ---- Peers ----

FOREBAY_RULE("a peer copy needs no access") {
  auto& peers = Need(device().peers());
  auto& copier = Need(device().copies());
  Device& peer = NeedPeer();
  const Range near = NewMemory(4);
  const Range far = At(Must(peer.Allocate(4)), 4);
  Stream stream = NewStream();
  Must(copier.Fill(near.begin, 5, 4, stream));
  Must(peers.CopyToPeer(peer, far.begin, near.begin, 4, stream));
  Must(device().SynchronizeStream(stream));
  REQUIRE(Read(peer, far, nullptr) == Bytes(4, 5));
  Must(peer.Free(far));
}

FOREBAY_RULE("a peer uses plain allocations once admitted and mappings once granted") {
  auto& peers = Need(device().peers());
  Need(device().copies());
  Device& peer = NeedPeer();
  const Range earlier = NewMemory(4);
  const absl::Status admitted = peers.Admit(peer);
  if (CodeOf(admitted) == FOREBAY_UNIMPLEMENTED) Skip(admitted);
  Must(admitted);
  Must(peers.Admit(peer));
  const auto expect_shared = [&](Range memory) {
    FillAndWait(peer, memory, 6);
    REQUIRE(Read(device(), memory, nullptr) == Bytes(memory.size(), 6));
  };
  expect_shared(earlier);
  expect_shared(NewMemory(4 * kKiB));

  auto& pages = Need(device().virtual_memory());
  const Range range = NewReservation();
  MapPage(range);
  Must(peers.Grant(range, peer));
  expect_shared(At(range.begin, 4));
  Must(pages.Unmap(range));
}

// ---- Other processes. The second one exports. ----

FOREBAY_RULE_FOR_TWO("an imported handle shares its bytes and outlives the exporter") {
  auto& sharing = Need(device().sharing());
  auto& pages = Need(device().virtual_memory());
  Need(device().copies());
  const Range range = NewReservation();
  const Range tail = At(range.end - 2, 2);
  if (is_second()) {
    const auto neighbour = Must(pages.Create(range.size()));
    const auto handle = Must(pages.Create(range.size()));
    partner().SendDescriptor(Must(sharing.ExportHandle(handle)));
    MapPage(range, handle);
    FillAndWait(device(), tail, 1);
    partner().Meet();
    partner().Meet();
    REQUIRE(Read(device(), tail, nullptr) == (Bytes{2, 1}));
    Must(pages.Release(neighbour));
  } else {
    const int descriptor = partner().ReceiveDescriptor();
    MapPage(range, Must(sharing.ImportHandle(descriptor, range.size())));
    close(descriptor);
    partner().Meet();
    FillAndWait(device(), At(tail.begin, 1), 2);
    partner().Meet();
    partner().AwaitExit();
    REQUIRE(Read(device(), tail, nullptr) == (Bytes{2, 1}));
  }
  Must(pages.Unmap(range));
}

FOREBAY_RULE_FOR_TWO("each import of an allocation shares its bytes and is closed once") {
  auto& sharing = Need(device().sharing());
  Need(device().copies());
  const Range own = NewMemory(2 * kMiB);
  const auto token = sharing.ExportAllocation(own);
  if (CodeOf(token.status()) == FOREBAY_UNIMPLEMENTED) Skip(token.status());
  if (is_second()) {
    FillAndWait(device(), At(own.end - 2, 2), 1);
    partner().Send(Must(token));
    partner().Meet();
    REQUIRE(Read(device(), At(own.end - 2, 2), nullptr) == (Bytes{2, 1}));
    return;
  }
  const auto theirs = partner().Receive<Sharing::Token>();
  const Range first = At(Must(sharing.ImportAllocation(theirs, own.size())), own.size());
  const Range second = At(Must(sharing.ImportAllocation(theirs, own.size())), own.size());
  FillAndWait(device(), At(first.end - 2, 1), 2);
  Must(sharing.CloseAllocation(first));
  REQUIRE(Read(device(), At(second.end - 2, 2), nullptr) == (Bytes{2, 1}));
  Must(sharing.CloseAllocation(second));
  partner().Meet();
}

FOREBAY_RULE_FOR_TWO(
    "a shared event holds the importer's stream until the exporter's work is complete") {
  auto& sharing = Need(device().sharing());
  Stream stream = NewStream();
  if (is_second()) {
    const Sharing::SharedEvent shared = Must(sharing.CreateSharedEvent());
    Hold(stream);
    Must(device().RecordEvent(shared.event, stream));
    partner().Send(shared.token);
    partner().Meet();
    Release();
    REQUIRE(Completes(shared.event));
    partner().Meet();
    Must(device().DestroyEvent(shared.event));
    return;
  }
  Event opened = Must(sharing.OpenSharedEvent(partner().Receive<Sharing::Token>()));
  Must(device().WaitEvent(stream, opened));
  REQUIRE(StaysPending(Recorded(stream)));
  REQUIRE(!Must(device().QueryEvent(opened)));
  partner().Meet();
  Must(device().SynchronizeStream(stream));
  REQUIRE(Must(device().QueryEvent(opened)));
  Must(device().DestroyEvent(opened));
  partner().Meet();
}

}  // namespace
}  // namespace forebay::conformance
