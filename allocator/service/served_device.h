// What a forebay_device is: a Device, with the service's parts for it. This class only composes
// them.
#pragma once

#include <functional>
#include <memory>
#include <string>

#include "allocator/service/capture_router.h"
#include "allocator/service/child_pools.h"
#include "allocator/service/device_limit.h"
#include "allocator/service/on_chip_settings.h"
#include "device/sim/sim_device.h"

namespace forebay {

// Thread-safe.
class ServedDevice {
 public:
  // `owner` is null, or destroys the device when the last of its pools has gone.
  static std::shared_ptr<ServedDevice> Make(Device& device, std::shared_ptr<void> owner,
                                            DeviceId id, std::shared_ptr<SharedGpu> gpu);

  Device& device() const { return device_; }
  SimDevice* sim() const { return sim_; }  // null for any other kind
  const std::string& name() const { return name_; }
  bool is_removable() const { return owner_ != nullptr; }
  const std::shared_ptr<SharedGpu>& gpu() const { return gpu_; }
  Captures& captures() { return captures_; }
  // These two keep the device alive.
  std::shared_ptr<Captures> ShareCaptures() { return {self_.lock(), &captures_}; }
  std::shared_ptr<Device> ShareDevice() { return {self_.lock(), &device_}; }

  DevicePools pools() const { return pools_; }
  OnChipSettings& on_chip() { return on_chip_; }
  DeviceOptions& options() { return options_; }
  const DriverRoom& driver_room() const { return driver_room_; }
  StreamRegistry& streams() { return streams_; }
  PeerAccess& peers() { return peers_; }
  PoolRegistry& registry() { return registry_; }
  Reclaimer& reclaimer() { return reclaimer_; }
  const ChildPools& children() const { return children_; }
  DeviceLimit& limit() { return limit_; }
  CaptureRouter& router() { return router_; }

  // Fails in a forked child that cannot use the device, and inside a pool's own functions. Ask
  // before any other call.
  absl::Status CheckUsable() const;

  // From the pool that was asked, or the one that serves the stream's capture.
  absl::StatusOr<Address> Allocate(ServedPool& asked, Request request);
  // The default pool's trim covers the pools that have no owner to trim them.
  absl::Status Trim(ServedPool& served, size_t target);
  // Until the pools of the device's own memory hold at most `target` together.
  absl::Status TrimAll(size_t target);

  // Letting go of the context, before the program resets or destroys it. The first waits for the
  // device, unless it refuses.
  absl::Status BeginReset();
  void FinishReset(Tag kept);
  void DestroyPools();
  void NoteForkedChild() { abandoned_ = !device_.traits().survives_fork; }

 private:
  ServedDevice(Device& device, std::shared_ptr<void> owner, DeviceId id,
               std::shared_ptr<SharedGpu> gpu);

  const std::shared_ptr<void> owner_;
  Device& device_;
  SimDevice* const sim_ = dynamic_cast<SimDevice*>(&device_);
  const std::string name_ = device_.name();
  const std::shared_ptr<SharedGpu> gpu_;
  std::weak_ptr<ServedDevice> self_;
  bool abandoned_ = false;

  // Each part is handed only parts that come before it.
  const DevicePools pools_;
  Captures captures_{device_};
  OnChipSettings on_chip_{device_};
  DeviceOptions options_{device_, *gpu_, pools_};
  const DriverRoom driver_room_{device_, gpu_->job(), pools_, options_};
  StreamRegistry streams_{captures_, pools_};
  PeerAccess peers_{device_, pools_};
  PoolRegistry registry_{captures_, *gpu_, pools_, options_, driver_room_, streams_, peers_};
  Reclaimer reclaimer_{captures_, pools_, gpu_->job()};
  const ChildPools children_{pools_, reclaimer_};
  DeviceLimit limit_{device_, *gpu_, pools_, options_, registry_, reclaimer_};
  CaptureRouter router_{captures_, pools_, registry_, reclaimer_};
};

inline ServedDevice* FromC(forebay_device* device) {
  return reinterpret_cast<ServedDevice*>(device);
}
inline forebay_device* ToC(ServedDevice* device) {
  return reinterpret_cast<forebay_device*>(device);
}

}  // namespace forebay
