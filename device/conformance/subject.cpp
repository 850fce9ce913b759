#include "device/conformance/subject.h"

#include <thread>

#include "device/backends.h"
#include "device/conformance/trial.h"
#include "device/target.h"

namespace forebay::conformance {
namespace {

// Its callbacks run on the calling thread, so a stall takes the place of one that blocks.
class SimSubject final : public Subject {
 public:
  SimSubject(std::shared_ptr<Backend> backend, SimDevice& sim, uint64_t ticks)
      : Subject(std::move(backend), sim), sim_(sim), ticks_(ticks) {}

  void Hold(Stream stream, std::chrono::seconds /*patience*/) override {
    Must(sim_.SetStalled(stream, true));
  }
  void Release(Stream stream, bool destroyed) override {
    if (!destroyed) Must(sim_.SetStalled(stream, false));
  }
  void LetTimePass() override { sim_.Advance(ticks_); }
  std::vector<std::string> Violations() override { return sim_.violations(); }

 private:
  SimDevice& sim_;
  const uint64_t ticks_;
};

}  // namespace

void Subject::Hold(Stream stream, std::chrono::seconds patience) {
  release_ = {};
  released_ = release_.get_future();
  patience_ = patience;
  const auto block = [](void* subject) {
    const Subject& self = *static_cast<Subject*>(subject);
    if (self.released_.wait_for(self.patience_) != std::future_status::ready) {
      Fail("a call that must not wait has waited for a busy stream");
    }
  };
  Must(device_.EnqueueCallback(stream, block, this));
}

void Subject::Release(Stream /*stream*/, bool /*destroyed*/) { release_.set_value(); }

void Subject::LetTimePass() { std::this_thread::sleep_for(std::chrono::milliseconds(1)); }

absl::StatusOr<std::unique_ptr<Subject>> MakeSimSubject(const forebay_sim_config& config) {
  std::unique_ptr<SimBackend> backend = SimBackend::Make();
  backend->Remove(static_cast<SimDevice*>(*backend->Open(0)));
  FOREBAY_ASSIGN_OR_RETURN(SimDevice* const sim, backend->Add(config));
  FOREBAY_RETURN_IF_ERROR(backend->Add(config).status());
  return std::make_unique<SimSubject>(std::move(backend), *sim, config.lag + config.jitter);
}

absl::StatusOr<std::unique_ptr<Subject>> OpenSubject(const std::string& name,
                                                     const std::vector<std::string>& plugins) {
  const auto backends = std::make_shared<Backends>();
  for (const std::string& path : plugins)
    FOREBAY_RETURN_IF_ERROR(backends->LoadPlugin(path).status());
  FOREBAY_ASSIGN_OR_RETURN(const forebay_target target, ParseTarget(name));
  FOREBAY_ASSIGN_OR_RETURN(Device* const device, backends->Open(target));
  if (target.arch == FOREBAY_ARCH_SIM) {
    forebay_sim_config config = FOREBAY_SIM_DEFAULTS;
    config.capacity_bytes = kGiB;
    config.real_bytes = 1;
    config.jitter = 100;
    return MakeSimSubject(config);
  }
  return std::make_unique<Subject>(std::shared_ptr<Backend>(backends, *backends->Find(target)),
                                   *device);
}

}  // namespace forebay::conformance
