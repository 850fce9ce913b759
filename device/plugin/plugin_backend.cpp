#include "device/plugin/plugin_backend.h"

#include <pthread.h>

#include <mutex>
#include <vector>

#include "device/plugin/plugin_device.h"
#include "device/vendor.h"

namespace forebay::plugin {
namespace {

class PluginBackend final : public Backend {
 public:
  explicit PluginBackend(std::function<absl::StatusOr<const forebay_plugin*>()> load)
      : load_(std::move(load)) {
    pthread_key_create(&current_, nullptr);
  }
  PluginBackend(const PluginBackend&) = delete;
  PluginBackend& operator=(const PluginBackend&) = delete;
  ~PluginBackend() override { pthread_key_delete(current_); }

  absl::StatusOr<int> DeviceCount() override {
    FOREBAY_RETURN_IF_ERROR(start_.Ensure([this] { return Start(); }));
    const std::lock_guard lock(mutex_);
    return static_cast<int>(devices_.size());
  }

  absl::StatusOr<Device*> Open(int ordinal) override {
    FOREBAY_ASSIGN_OR_RETURN(const int count, DeviceCount());
    FOREBAY_RETURN_IF_ERROR(CheckOrdinal(plugin_->name, ordinal, count));
    const std::lock_guard lock(mutex_);
    if (devices_[ordinal] == nullptr) {
      FOREBAY_ASSIGN_OR_RETURN(devices_[ordinal], OpenDevice(*plugin_, ordinal));
    }
    return devices_[ordinal].get();
  }

  absl::StatusOr<int> CurrentDevice() override {
    FOREBAY_RETURN_IF_ERROR(DeviceCount().status());
    return static_cast<int>(ToAddress(pthread_getspecific(current_)));
  }

  absl::Status SetCurrentDevice(int ordinal) override {
    FOREBAY_RETURN_IF_ERROR(Open(ordinal).status());
    pthread_setspecific(current_, ToPointer(ordinal));
    return absl::OkStatus();
  }

  absl::StatusOr<int> DeviceOfStream(Stream stream) override {
    FOREBAY_RETURN_IF_ERROR(DeviceCount().status());
    if (plugin_->device_of_stream == nullptr) return Backend::DeviceOfStream(stream);
    if (stream == nullptr) {
      return Error(FOREBAY_INVALID_ARGUMENT, "on %s, a null stream has no context", plugin_->name);
    }
    const std::lock_guard lock(mutex_);
    int ordinal = 0;
    FOREBAY_RETURN_IF_ERROR(StatusOf(*plugin_, plugin_->device_of_stream(stream, &ordinal),
                                     "device_of_stream", plugin_->name));
    if (ordinal == std::ssize(devices_)) devices_.emplace_back();
    return ordinal;
  }

 private:
  absl::Status Start() {
    FOREBAY_ASSIGN_OR_RETURN(plugin_, load_());
    int count = 1;
    if (plugin_->start != nullptr && plugin_->start(&count) != FOREBAY_OK) {
      return StatusOf(*plugin_, FOREBAY_UNAVAILABLE, "start", plugin_->name);
    }
    if (count < 1) return Error(FOREBAY_UNAVAILABLE, "%s sees no device", plugin_->name);
    devices_.resize(count);
    return absl::OkStatus();
  }

  std::function<absl::StatusOr<const forebay_plugin*>()> load_;
  StartOnce start_;
  const forebay_plugin* plugin_ = nullptr;
  pthread_key_t current_{};
  std::mutex mutex_;
  std::vector<std::unique_ptr<Device>> devices_;  // each made on first use
};

}  // namespace
}  // namespace forebay::plugin

std::unique_ptr<forebay::Backend> forebay::MakePluginBackend(
    std::function<absl::StatusOr<const forebay_plugin*>()> load) {
  return std::make_unique<plugin::PluginBackend>(std::move(load));
}
