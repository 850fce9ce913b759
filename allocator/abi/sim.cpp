// The simulated device's controls.
#include "forebay/sim.h"

#include "allocator/abi/boundary.h"

using namespace forebay;  // NOLINT(google-build-using-namespace): the C ABI has no namespace

namespace {

template <class Body>
[[gnu::noinline]] forebay_status WithSim(forebay_device* device, Body body) noexcept {
  return WithDevice(device, [&](ServedDevice& served) -> absl::Status {
    if (served.sim() != nullptr) return body(*served.sim());
    return Error(FOREBAY_UNIMPLEMENTED, "simulation is not implemented on the %s device",
                 served.device().traits().backend);
  });
}

}  // namespace

forebay_status forebay_sim_create(const forebay_sim_config* config, size_t config_size,
                                  forebay_device** device) {
  return Guard([&]() -> absl::Status {
    FOREBAY_REQUIRE(config);
    FOREBAY_REQUIRE(device);
    forebay_sim_config complete = FOREBAY_SIM_DEFAULTS;
    std::memcpy(&complete, config, std::min(config_size, sizeof complete));
    FOREBAY_ASSIGN_OR_RETURN(ServedDevice* const created, Service::Get().CreateSim(complete));
    *device = ToC(created);
    return absl::OkStatus();
  });
}

forebay_status forebay_sim_destroy(forebay_device* device) {
  return WithDevice(device, [](ServedDevice& served) { return Service::Get().DestroySim(served); });
}

forebay_status forebay_sim_advance(forebay_device* device, uint64_t ticks) {
  SimDevice* sim = device != nullptr ? FromC(device)->sim() : nullptr;
  // A timed replay calls this on every row, so the error is left to the usual wrapper.
  if (sim == nullptr) return WithSim(device, [](SimDevice&) { return absl::OkStatus(); });
  sim->Advance(ticks);
  return FOREBAY_OK;
}

forebay_status forebay_sim_launch(forebay_device* device, forebay_stream stream) {
  return WithSim(device, [&](SimDevice& sim) { return sim.Launch(stream); });
}

forebay_status forebay_sim_acquire(forebay_device* device, void* pointer, size_t bytes,
                                   forebay_stream stream) {
  const Range buffer{ToAddress(pointer), ToAddress(pointer) + bytes};
  return WithSim(device, [&](SimDevice& sim) { return sim.AcquireBuffer(buffer, stream); });
}

forebay_status forebay_sim_use(forebay_device* device, void* pointer, forebay_stream stream) {
  return WithSim(device, [&](SimDevice& sim) { return sim.UseBuffer(ToAddress(pointer), stream); });
}

forebay_status forebay_sim_release(forebay_device* device, void* pointer) {
  return WithSim(device, [&](SimDevice& sim) { return sim.ReleaseBuffer(ToAddress(pointer)); });
}

forebay_status forebay_sim_suspend(forebay_device* device, void* pointer) {
  return WithSim(device, [&](SimDevice& sim) { return sim.SuspendBuffer(ToAddress(pointer)); });
}

forebay_status forebay_sim_resume(forebay_device* device, void* pointer, forebay_stream stream) {
  return WithSim(device,
                 [&](SimDevice& sim) { return sim.ResumeBuffer(ToAddress(pointer), stream); });
}

forebay_status forebay_sim_set_stalled(forebay_device* device, forebay_stream stream, int stalled) {
  return WithSim(device, [&](SimDevice& sim) { return sim.SetStalled(stream, stalled != 0); });
}

forebay_status forebay_sim_set_interceptor(forebay_device* device,
                                           forebay_status (*intercept)(void* context,
                                                                       const char* call),
                                           void* context) {
  const auto interceptor = [=](std::string_view call) {
    const std::string name(call);
    const forebay_status injected = intercept(context, name.c_str());
    if (injected == FOREBAY_OK) return absl::OkStatus();
    return Error(injected, "%s failed: the interceptor refused it", name);
  };
  return WithSim(device, [&](SimDevice& sim) {
    sim.SetInterceptor(intercept != nullptr ? SimDevice::Interceptor(interceptor) : nullptr);
    return absl::OkStatus();
  });
}

forebay_status forebay_sim_get_counters(forebay_device* device, forebay_sim_counters* counters,
                                        size_t counters_size) {
  return WithSim(device,
                 [&](SimDevice& sim) { return CopyOut(sim.counters(), counters, counters_size); });
}

forebay_status forebay_sim_visit_violations(forebay_device* device,
                                            void (*visit)(void* context, const char* description),
                                            void* context) {
  return WithSim(device, [&](SimDevice& sim) -> absl::Status {
    FOREBAY_REQUIRE(visit);
    for (const std::string& violation : sim.violations()) visit(context, violation.c_str());
    return absl::OkStatus();
  });
}
