// A simulated device, with shorthands that end the test if a call fails.
#pragma once

#include <memory>
#include <stdexcept>
#include <string>
#include <vector>

#include "device/sim/sim_device.h"
#include "tests/support/status.h"

namespace forebay::test {

inline constexpr size_t kPage = 2 * kMiB;

inline void Do(const absl::Status& status) {
  if (!status.ok()) throw std::runtime_error(status.ToString());
}

class SimFixture : public testing::Test {
 protected:
  using Handle = VirtualMemory::Handle;

  // Unless the test has claimed them with Found, violations fail it.
  void TearDown() override { EXPECT_EQ(Found(), ""); }

  // Replaces the device with one made from `config`.
  void Restart() {
    sim = nullptr;
    sim = Must(SimDevice::Make(config));
    claimed_ = 0;
  }

  void UseRealBytes() {
    config.capacity_bytes = kGiB;
    config.real_bytes = 1;
    Restart();
  }

  static uint8_t FirstByte(Range range) { return *static_cast<uint8_t*>(ToPointer(range.begin)); }

  // The kinds of the violations since the last call: "overlap, early reuse".
  std::string Found() {
    const std::vector<std::string> all = sim->violations();
    std::string kinds;
    for (; claimed_ < all.size(); ++claimed_) {
      kinds += (kinds.empty() ? "" : ", ") + all[claimed_].substr(0, all[claimed_].find(':'));
    }
    return kinds;
  }

  void ExpectRefused(const absl::Status& status, const char* reason) {
    EXPECT_THAT(status, FailsWith(FOREBAY_DEVICE_ERROR, reason));
    EXPECT_EQ(Found(), "broken rule") << reason;
  }

  Range Allocated(size_t bytes) const { return At(Must(sim->Allocate(bytes)), bytes); }
  Range Reserved(size_t bytes) const { return At(Must(sim->Reserve(bytes)), bytes); }
  // Maps the handles, of a page each, side by side in a new reservation.
  Range Mapped(const std::vector<Handle>& handles) const {
    const Range range = Reserved(handles.size() * kPage);
    for (size_t i = 0; i < handles.size(); ++i) {
      Do(sim->Map(At(range.begin + i * kPage, kPage), handles[i]));
    }
    Do(sim->SetAccess(range));
    return range;
  }

  Handle NewPage() const { return Must(sim->Create(kPage)); }
  Stream NewStream() const { return Must(sim->CreateStream(0)); }
  Event Recorded(Stream stream) const {
    Event event = Must(sim->CreateEvent());
    Do(sim->RecordEvent(event, stream));
    return event;
  }
  bool Complete(Event event) const { return Must(sim->QueryEvent(event)); }

  // A buffer's whole life.
  void Work(Range buffer, Stream stream) const {
    Do(sim->AcquireBuffer(buffer, stream));
    Do(sim->ReleaseBuffer(buffer.begin));
  }

  forebay_sim_config config = FOREBAY_SIM_DEFAULTS;
  std::unique_ptr<SimDevice> sim = Must(SimDevice::Make(config));

 private:
  size_t claimed_ = 0;
};

}  // namespace forebay::test
