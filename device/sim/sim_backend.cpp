#include <algorithm>
#include <memory>
#include <mutex>
#include <unordered_map>
#include <utility>
#include <vector>

#include "device/sim/common.h"
#include "device/sim/sim_device.h"

namespace forebay {
namespace {

class Simulator final : public SimBackend {
 public:
  // One more than the highest ordinal; a removed device may leave a gap below it.
  absl::StatusOr<int> DeviceCount() override {
    const std::lock_guard lock(mutex_);
    return static_cast<int>(devices_.size());
  }

  absl::StatusOr<Device*> Open(int ordinal) override {
    const std::lock_guard lock(mutex_);
    return Find(ordinal);
  }

  absl::StatusOr<int> CurrentDevice() override {
    const std::lock_guard lock(mutex_);
    const auto found = current_by_thread_.find(sim::ThreadSerial());
    return found == current_by_thread_.end() ? 0 : found->second;
  }

  absl::Status SetCurrentDevice(int ordinal) override {
    const std::lock_guard lock(mutex_);
    FOREBAY_RETURN_IF_ERROR(Find(ordinal).status());
    current_by_thread_[sim::ThreadSerial()] = ordinal;
    return absl::OkStatus();
  }

  absl::StatusOr<SimDevice*> Add(const forebay_sim_config& config) override {
    const std::lock_guard lock(mutex_);
    const size_t ordinal = std::find(devices_.begin(), devices_.end(), nullptr) - devices_.begin();
    FOREBAY_ASSIGN_OR_RETURN(auto device, SimDevice::Make(config, static_cast<int>(ordinal)));
    if (ordinal == devices_.size()) devices_.emplace_back();
    devices_[ordinal] = std::move(device);
    return devices_[ordinal].get();
  }

  void Remove(SimDevice* device) override {
    const std::lock_guard lock(mutex_);
    for (auto& slot : devices_) {
      if (slot.get() == device) slot = nullptr;
    }
    while (!devices_.empty() && !devices_.back()) devices_.pop_back();
    std::erase_if(current_by_thread_, [&](const auto& entry) { return !Find(entry.second).ok(); });
  }

 private:
  absl::StatusOr<Device*> Find(int ordinal) const {
    if (ordinal < 0 || std::cmp_greater_equal(ordinal, devices_.size()) || !devices_[ordinal]) {
      return Error(FOREBAY_UNKNOWN_DEVICE, "there is no device sim:%d", ordinal);
    }
    return devices_[ordinal].get();
  }

  std::mutex mutex_;
  std::vector<std::unique_ptr<SimDevice>> devices_;
  std::unordered_map<uint64_t, int> current_by_thread_;
};

}  // namespace

std::unique_ptr<SimBackend> SimBackend::Make() {
  auto backend = std::make_unique<Simulator>();
  backend->Add(FOREBAY_SIM_DEFAULTS).IgnoreError();  // only a bad setting or real bytes can fail
  return backend;
}

}  // namespace forebay
