// The conformance suite on the cuda device, over the newest and the oldest driver.

#include "tests/device/conformance.h"

#include "device/cuda/cuda_backend.h"
#include "tests/cuda/stand_in/stand_in.h"

namespace forebay::test {
namespace {

namespace stand_in = cuda::stand_in;

class OnStandIn final : public Subject {
 public:
  explicit OnStandIn(int version) : Subject(MakeCudaBackend()) {
    stand_in::Reset({.version = version, .capacity_bytes = kGiB});
  }

  std::vector<std::string> Violations() override { return stand_in::TakeRefusals(); }
};

Candidate Driver(const char* name, int version, Has device_events) {
  return {.name = name,
          .make = [version] { return std::make_unique<OnStandIn>(version); },
          .copies = Has::kYes,
          .device_events = device_events,
          .virtual_memory = Has::kYes,
          .graphs = Has::kYes,
          .peers = Has::kYes,
          .sharing = Has::kYes,
          .pinned_memory = Has::kYes,
          .managed_memory = Has::kYes};
}

INSTANTIATE_TEST_SUITE_P(StandIn, Conformance,
                         testing::Values(Driver("cuda_13_0", 13000, Has::kYes),
                                         Driver("cuda_12_2", cuda::kOldestDriver, Has::kNo)),
                         NameOf);

}  // namespace
}  // namespace forebay::test
