// Memory that several simulated devices use: a peer's, and the pinned and managed kinds.
#include <array>
#include <thread>

#include "device/host/host_backend.h"
#include "tests/device/sim_fixture.h"

namespace forebay::test {
namespace {

// The work is queued on `sim` unless a test says otherwise.
class SimPeers : public SimFixture {
 protected:
  SimPeers() {
    UseRealBytes();
    peer = Must(SimDevice::Make(config, 1));
  }

  std::array<MemorySource*, 2> OtherKinds() const {
    return {Must(sim->pinned_memory()), Must(sim->managed_memory())};
  }
  absl::Status PeerFills(Range range, uint8_t value = 1) const {
    return peer->Fill(range.begin, value, range.size(), nullptr);
  }

  std::unique_ptr<SimDevice> peer;
};

TEST_F(SimPeers, EachKindOfMemoryHasItsOwnAccount) {
  const auto [pinned, managed] = OtherKinds();
  const Range locked = At(Must(pinned->Allocate(4097)), 4097);
  Must(managed->Allocate(config.capacity_bytes));
  EXPECT_EQ(locked.begin % (8 * kKiB), 4 * kKiB);
  EXPECT_EQ(sim->counters().pinned_bytes, 8 * kKiB);
  EXPECT_EQ(sim->counters().managed_bytes, config.capacity_bytes);
  EXPECT_EQ(sim->counters().held_bytes, 0U);
  EXPECT_EQ(Must(pinned->Memory()).free, config.capacity_bytes - 8 * kKiB);
  EXPECT_THAT(managed->Allocate(1), FailsWith(FOREBAY_OUT_OF_MEMORY, "AllocateManaged"));
  ExpectRefused(sim->Free(locked), "another kind");
  Do(pinned->Free(locked));
  EXPECT_EQ(sim->counters().pinned_bytes, 0U);
}

TEST_F(SimPeers, MemoryThatTheCpuCanWriteIsReusedOnlyWhenItsWorkIsKnownComplete) {
  const Range target = Allocated(1);
  for (MemorySource* source : OtherKinds()) {
    const Range buffer = At(Must(source->Allocate(1)), 1);
    Do(sim->CopyToDevice(target.begin, ToPointer(buffer.begin), 1, nullptr));
    Work(buffer, nullptr);
    EXPECT_EQ(Found(), "early reuse");
    Do(sim->SynchronizeStream(nullptr));
    Do(PeerFills(buffer, 5));
    Do(peer->Synchronize());
    EXPECT_EQ(FirstByte(buffer), 5);
    Work(buffer, nullptr);
    EXPECT_EQ(Found(), "");
  }
}

TEST_F(SimPeers, APlainAllocationNeedsAdmissionAndAMappingAGrant) {
  const Range plain = Allocated(1);
  const Range mapped = Mapped({NewPage(), NewPage()});
  const Range first = At(mapped.begin, kPage);
  const auto refused = FailsWith(FOREBAY_DEVICE_ERROR, "accessible");
  EXPECT_THAT(PeerFills(plain), refused);
  Do(sim->Admit(*peer));
  Do(PeerFills(plain));
  EXPECT_THAT(PeerFills(first), refused);
  Do(sim->Grant(first, *peer));
  Do(PeerFills(first));
  EXPECT_THAT(PeerFills(mapped), refused);
  Do(peer->Synchronize());
  EXPECT_EQ(FirstByte(plain) + FirstByte(first), 2);

  Do(sim->Unmap(first));
  Do(sim->Map(first, NewPage()));
  Do(sim->SetAccess(first));
  EXPECT_THAT(PeerFills(first), refused);
  EXPECT_EQ(peer->counters().violations, 4U);
  ExpectRefused(sim->Fill(Must(peer->Allocate(1)), 0, 1, nullptr), "accessible");
  ExpectRefused(sim->Grant(At(first.begin, 1), *peer), "whole mappings");
}

TEST_F(SimPeers, OnlyAnotherSimDeviceIsAPeer) {
  const auto host = MakeHostBackend();
  EXPECT_THAT(sim->Admit(*Must(host->Open(0))), FailsWith(FOREBAY_UNIMPLEMENTED, "host:0"));
  EXPECT_THAT(sim->Admit(*sim), FailsWith(FOREBAY_INVALID_ARGUMENT, "own peer"));
}

TEST_F(SimPeers, TheOwnersCheckerSeesAPeersPendingWork) {
  const Range memory = Mapped({NewPage()});
  const Address source = Must(peer->Allocate(1));
  const auto visit = [&] { Do(peer->CopyToPeer(*sim, memory.begin, source, 1, nullptr)); };
  visit();
  Work(memory, nullptr);
  EXPECT_EQ(Found(), "early reuse");
  visit();
  Do(peer->Synchronize());
  Work(memory, nullptr);
  EXPECT_EQ(Found(), "");
  visit();
  Do(sim->Synchronize());
  Do(sim->Unmap(memory));
  EXPECT_EQ(Found(), "early unmap");
  Do(peer->Synchronize());
}

TEST_F(SimPeers, EitherDeviceMayBeDestroyedUnderACopy) {
  const Range memory = Mapped({NewPage()});
  const Address far = Must(peer->Allocate(kPage));
  Do(sim->CopyToPeer(*peer, far, memory.begin, kPage, nullptr));
  Do(peer->CopyToPeer(*sim, memory.begin, far, kPage, nullptr));
  peer = nullptr;
  Do(sim->Synchronize());
  Do(sim->Unmap(memory));
  EXPECT_EQ(Found(), "");
}

TEST_F(SimPeers, TwoDevicesMayCopyToEachOtherAtOnce) {
  const Address here = Allocated(2).begin;
  const Address there = Must(peer->Allocate(2));
  const auto send = [](SimDevice& from, Address source, SimDevice& to, Address target) {
    for (int i = 1; i <= 200; ++i) {
      Do(from.Fill(source, static_cast<uint8_t>(i), 1, nullptr));
      Do(from.CopyToPeer(to, target + 1, source, 1, nullptr));
      Do(from.Free(At(Must(from.Allocate(1)), 1)));
    }
  };
  std::thread other([&] { send(*peer, there, *sim, here); });
  send(*sim, here, *peer, there);
  other.join();
  EXPECT_EQ(FirstByte(At(here + 1, 1)), 200);
  EXPECT_EQ(FirstByte(At(there + 1, 1)), 200);
}

}  // namespace
}  // namespace forebay::test
