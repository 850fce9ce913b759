// The conformance suite on the devices that need no driver.
#include "tests/device/conformance.h"

#include "device/host/host_backend.h"
#include "device/sim/sim_device.h"
#include "tests/support/status.h"

namespace forebay::test {
namespace {

// Its callbacks run on the calling thread, so a stall takes the place of one that blocks.
class SimSubject final : public Subject {
 public:
  explicit SimSubject(const forebay_sim_config& config)
      : Subject(SimBackend::Make()), ticks_(config.lag + config.jitter) {
    auto& sim = static_cast<SimBackend&>(backend());
    sim.Remove(static_cast<SimDevice*>(Must(sim.Open(0))));
    device_ = Must(sim.Add(config));
    Must(sim.Add(config));  // a second one, to make current
  }

  void Hold(Device& /*device*/, Stream stream) override {
    EXPECT_OK(device_->SetStalled(stream, true));
  }
  void Release(Device& /*device*/, Stream stream, bool destroyed) override {
    if (destroyed) return;
    EXPECT_OK(device_->SetStalled(stream, false));
  }
  void LetTimePass() override { device_->Advance(ticks_); }
  std::vector<std::string> Violations() override { return device_->violations(); }

 private:
  uint64_t ticks_;
  SimDevice* device_ = nullptr;
};

Candidate Sim(const char* name, void (*edit)(forebay_sim_config&)) {
  forebay_sim_config config = FOREBAY_SIM_DEFAULTS;
  edit(config);
  return {.name = name,
          .make = [config] { return std::make_unique<SimSubject>(config); },
          .copies = config.real_bytes ? Has::kYes : Has::kNo,
          .device_events = Has::kYes,
          .virtual_memory = config.virtual_memory ? Has::kYes : Has::kNo,
          .graphs = Has::kYes,
          .peers = Has::kYes,
          .sharing = config.real_bytes ? Has::kYes : Has::kNo,
          .pinned_memory = Has::kYes,
          .managed_memory = Has::kYes};
}

std::vector<Candidate> Candidates() {
  return {
      Sim("sim", [](forebay_sim_config&) {}),
      Sim("sim_real_bytes",
          [](forebay_sim_config& config) {
            config.capacity_bytes = kGiB;
            config.real_bytes = 1;
            config.jitter = 100;
          }),
      Sim("sim_no_virtual_memory", [](forebay_sim_config& config) { config.virtual_memory = 0; }),
      {.name = "host",
       .make = [] { return std::make_unique<Subject>(MakeHostBackend()); },
       .copies = Has::kYes,
       .device_events = Has::kYes,
       .virtual_memory = Has::kYes,
       .graphs = Has::kNo,
       .peers = Has::kNo,
       .sharing = Has::kYes,
       .pinned_memory = Has::kYes,
       .managed_memory = Has::kYes}};
}

INSTANTIATE_TEST_SUITE_P(Devices, Conformance, testing::ValuesIn(Candidates()), NameOf);

}  // namespace
}  // namespace forebay::test
