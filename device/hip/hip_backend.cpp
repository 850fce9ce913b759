#include "device/hip/hip_backend.h"

#include <mutex>

#include "device/hip/hip_device.h"

namespace forebay::hip {
namespace {

constexpr char kName[] = "hip";

class HipBackend final : public Backend {
 public:
  explicit HipBackend(std::vector<const char*> libraries) : libraries_(std::move(libraries)) {}

  absl::StatusOr<int> DeviceCount() override {
    // A library's constructor may call with the loader's lock held, so loading comes before ours.
    absl::StatusOr<Runtime> opened =
        start_.done() ? absl::StatusOr<Runtime>() : Runtime::Open(libraries_);
    FOREBAY_RETURN_IF_ERROR(start_.Ensure([&] {
      runtime_ = std::move(opened);
      if (runtime_.ok()) devices_.resize(runtime_->device_count);
      return runtime_.status();
    }));
    return runtime_->device_count;
  }

  absl::StatusOr<Device*> Open(int ordinal) override {
    FOREBAY_RETURN_IF_ERROR(CheckExists(ordinal));
    const std::lock_guard lock(open_mutex_);
    if (devices_[ordinal] == nullptr) {
      FOREBAY_ASSIGN_OR_RETURN(devices_[ordinal], HipDevice::Open(Gpu(*runtime_, ordinal)));
    }
    return devices_[ordinal].get();
  }

  absl::StatusOr<int> CurrentDevice() override {
    FOREBAY_RETURN_IF_ERROR(DeviceCount().status());
    int ordinal = 0;
    FOREBAY_RETURN_IF_ERROR(runtime_->Call(kName, runtime_->hipGetDevice, &ordinal));
    return ordinal;
  }

  absl::Status SetCurrentDevice(int ordinal) override {
    FOREBAY_RETURN_IF_ERROR(CheckExists(ordinal));
    return runtime_->Call(kName, runtime_->hipSetDevice, ordinal);
  }

 private:
  absl::Status CheckExists(int ordinal) {
    FOREBAY_ASSIGN_OR_RETURN(const int count, DeviceCount());
    return CheckOrdinal(kName, ordinal, count);
  }

  const std::vector<const char*> libraries_;
  StartOnce start_;
  absl::StatusOr<Runtime> runtime_;
  std::mutex open_mutex_;
  std::vector<std::unique_ptr<HipDevice>> devices_;  // each made on first use
};

}  // namespace
}  // namespace forebay::hip

std::unique_ptr<forebay::Backend> forebay::MakeHipBackend(std::vector<const char*> libraries) {
  return std::make_unique<hip::HipBackend>(std::move(libraries));
}
