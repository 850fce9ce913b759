// What sim and host promise about sharing beyond the conformance suite: death, damage, and cost.
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <chrono>
#include <filesystem>
#include <future>

#include "device/host/host_backend.h"
#include "tests/device/partner.h"
#include "tests/device/sim_fixture.h"

namespace forebay::test {
namespace {

uint8_t& ByteAt(Address address) { return *static_cast<uint8_t*>(ToPointer(address)); }

class SimAndHostSharing : public SimFixture, public testing::WithParamInterface<bool> {
 protected:
  SimAndHostSharing() { UseRealBytes(); }

  Device& device() const { return GetParam() ? *Must(host->Open(0)) : *sim; }
  Sharing& sharing() const { return *Must(device().sharing()); }
  VirtualMemory& pages() const { return *Must(device().virtual_memory()); }

  Range MapPage(Handle handle) const {
    const Range range = At(Must(pages().Reserve(kPage)), kPage);
    Do(pages().Map(range, handle));
    Do(pages().SetAccess(range));
    Do(pages().Release(handle));
    return range;
  }

  // Recorded behind work that never completes.
  Sharing::Token PendingForEver() const {
    Stream stream = Must(device().CreateStream(0));
    Do(device().EnqueueCallback(stream, [](void*) { pause(); }, nullptr));
    const Sharing::SharedEvent shared = Must(sharing().CreateSharedEvent());
    Do(device().RecordEvent(shared.event, stream));
    return shared.token;
  }

  std::unique_ptr<Backend> host = MakeHostBackend();
};

INSTANTIATE_TEST_SUITE_P(Devices, SimAndHostSharing, testing::Bool(),
                         [](const auto& row) { return row.param ? "host" : "sim"; });

TEST_P(SimAndHostSharing, AnExportersDeathCompletesItsEventAndSparesItsMemory) {
  Partner partner;
  if (partner.is_second()) {
    const Handle page = Must(pages().Create(kPage));
    partner.SendDescriptor(Must(sharing().ExportHandle(page)));
    ByteAt(MapPage(page).begin) = 7;
    partner.Send(PendingForEver());
    partner.Receive<char>();  // never comes
  }
  const int descriptor = partner.ReceiveDescriptor();
  const auto token = partner.Receive<Sharing::Token>();
  Event event = Must(sharing().OpenSharedEvent(token));
  Stream stream = Must(device().CreateStream(0));
  Do(device().WaitEvent(stream, event));
  std::future<absl::Status> waits[] = {
      std::async(std::launch::async, [&] { return device().SynchronizeEvent(event); }),
      std::async(std::launch::async, [&] { return device().SynchronizeStream(stream); }),
      std::async(std::launch::async, [&] { return device().Synchronize(); })};
  for (const auto& wait : waits) {
    EXPECT_EQ(wait.wait_for(std::chrono::milliseconds(10)), std::future_status::timeout);
  }
  EXPECT_FALSE(Must(device().QueryEvent(event)));  // and the waits hold no lock

  partner.Kill();
  for (auto& wait : waits) EXPECT_OK(wait.get());
  EXPECT_TRUE(Must(device().QueryEvent(event)));
  EXPECT_THAT(sharing().OpenSharedEvent(token), FailsWith(FOREBAY_STALE_HANDLE, "gone"));
  EXPECT_EQ(ByteAt(MapPage(Must(sharing().ImportHandle(descriptor, 0))).begin), 7);
  close(descriptor);
}

TEST_P(SimAndHostSharing, ADamagedOrStaleTokenOrAStrangeDescriptorIsAnError) {
  const Sharing::SharedEvent shared = Must(sharing().CreateSharedEvent());
  for (size_t i = 0; i < shared.token.size(); ++i) {
    Sharing::Token damaged = shared.token;
    damaged[i] ^= std::byte{1};
    EXPECT_THAT(sharing().OpenSharedEvent(damaged), FailsWith(FOREBAY_BAD_HANDLE, "damaged"));
  }
  Do(device().DestroyEvent(shared.event));
  Must(sharing().CreateSharedEvent());  // takes over the descriptor's number
  EXPECT_THAT(sharing().OpenSharedEvent(shared.token),
              FailsWith(FOREBAY_STALE_HANDLE, "no longer"));

  const int exported = Must(sharing().ExportHandle(Must(pages().Create(kPage))));
  EXPECT_THAT(sharing().ImportHandle(exported, 2 * kPage), FailsWith(FOREBAY_BAD_HANDLE, "bytes"));
  close(exported);
  const int strange = open("/dev/null", O_RDWR | O_CLOEXEC);
  for (const int descriptor : {strange, -1}) {
    EXPECT_THAT(sharing().ImportHandle(descriptor, 0), FailsWith(FOREBAY_BAD_HANDLE, "descriptor"));
  }
  close(strange);
}

TEST_P(SimAndHostSharing, HandlesCostNoDescriptorEach) {
  const auto open_descriptors = [] {
    return std::distance(std::filesystem::directory_iterator("/proc/self/fd"), {});
  };
  Must(pages().Create(kPage));
  const auto before = open_descriptors();
  for (int i = 0; i < 20; ++i) close(Must(sharing().ExportHandle(Must(pages().Create(kPage)))));
  EXPECT_EQ(open_descriptors(), before);
}

TEST_P(SimAndHostSharing, ReleasedPagesStayUntilTheLastImportIsGoneAndNoLonger) {
  const Handle page = Must(pages().Create(kPage));
  const int descriptor = Must(sharing().ExportHandle(page));
  const Range imported = MapPage(Must(sharing().ImportHandle(descriptor, kPage)));
  close(descriptor);
  const Range own = MapPage(page);
  ByteAt(own.begin) = 7;
  Do(pages().Unmap(own));

  // Every export is the device's one memory file.
  const int file = Must(sharing().ExportHandle(Must(pages().Create(kPage))));
  const auto resident_blocks = [&] {
    Must(pages().Create(kPage));  // the owner looks when a handle comes or goes
    struct stat status{};
    EXPECT_EQ(fstat(file, &status), 0);
    return status.st_blocks;
  };
  EXPECT_GT(resident_blocks(), 0);
  EXPECT_EQ(ByteAt(imported.begin), 7);
  Do(pages().Unmap(imported));
  EXPECT_EQ(resident_blocks(), 0);
  close(file);
}

class SimSharing : public SimFixture {
 protected:
  SimSharing() {
    UseRealBytes();
    exporter = Must(SimDevice::Make(config, 1));
  }

  std::unique_ptr<SimDevice> exporter;
};

TEST_F(SimSharing, AnEventCompletesWhenItsCreatorsClockMovesWithNoFurtherCall) {
  const Sharing::SharedEvent shared = Must(exporter->CreateSharedEvent());
  Do(exporter->RecordEvent(shared.event, nullptr));
  Event opened = Must(sim->OpenSharedEvent(shared.token));
  Do(sim->WaitEvent(nullptr, opened));
  Event behind = Recorded(nullptr);
  sim->Advance(config.lag);
  exporter->Advance(config.lag - 1);
  EXPECT_FALSE(Complete(behind));
  exporter->Advance(1);
  EXPECT_TRUE(Complete(behind));
  ExpectRefused(sim->RecordEvent(opened, nullptr), "creator");
}

TEST_F(SimSharing, AnImportTakesNoCapacityAndOutlivesTheAllocationAndItsToken) {
  const Range original = At(Must(exporter->Allocate(100)), 100);
  ByteAt(original.end - 1) = 7;
  const Sharing::Token token = Must(exporter->ExportAllocation(original));
  EXPECT_THAT(sim->ImportAllocation(token, 99), FailsWith(FOREBAY_BAD_HANDLE, "100 bytes"));
  EXPECT_THAT(sim->OpenSharedEvent(token), FailsWith(FOREBAY_BAD_HANDLE, "something else"));
  const Range imported = sim->AllocationAt(Must(sim->ImportAllocation(token, 0)));
  const int descriptor = Must(exporter->ExportHandle(Must(exporter->Create(kPage))));
  Must(sim->ImportHandle(descriptor, kPage));
  close(descriptor);
  EXPECT_EQ(sim->counters().held_bytes, 0U);

  Do(exporter->Free(original));
  EXPECT_THAT(sim->ImportAllocation(token, 0), FailsWith(FOREBAY_STALE_HANDLE, "freed"));
  EXPECT_EQ(ByteAt(imported.end - 1), 7);
  ExpectRefused(sim->Free(imported), "another kind");
  Do(sim->Fill(imported.begin, 1, 1, nullptr));
  Do(sim->CloseAllocation(imported));
  EXPECT_EQ(Found(), "early unmap");
}

}  // namespace
}  // namespace forebay::test
