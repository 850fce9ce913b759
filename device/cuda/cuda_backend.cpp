#include "device/cuda/cuda_backend.h"

#include <mutex>
#include <vector>

#include "device/cuda/cuda_device.h"
#include "device/cuda/driver.h"

namespace forebay::cuda {
namespace {

constexpr char kName[] = "cuda";

class CudaBackend final : public Backend {
 public:
  absl::StatusOr<int> DeviceCount() override {
    FOREBAY_RETURN_IF_ERROR(EnsureStarted());
    return static_cast<int>(gpus_.size());
  }

  absl::StatusOr<Device*> Open(int ordinal) override { return OpenGpu(ordinal); }

  absl::StatusOr<int> CurrentDevice() override {
    FOREBAY_ASSIGN_OR_RETURN(const int count, DeviceCount());
    CUcontext context = nullptr;
    FOREBAY_RETURN_IF_ERROR(driver_.Call(kName, driver_.cuCtxGetCurrent, &context));
    if (context == nullptr) return 0;
    CUdevice handle = 0;
    FOREBAY_RETURN_IF_ERROR(driver_.Call(kName, driver_.cuCtxGetDevice, &handle));
    for (int ordinal = 0; ordinal < count; ++ordinal) {
      if (gpus_[ordinal].handle == handle) return ordinal;
    }
    return Error(FOREBAY_UNKNOWN_DEVICE, "the current CUDA context is on no visible GPU");
  }

  absl::Status SetCurrentDevice(int ordinal) override {
    FOREBAY_ASSIGN_OR_RETURN(CudaDevice* const device, OpenGpu(ordinal));
    return device->MakeCurrent();
  }

 private:
  struct Gpu {
    CUdevice handle = 0;
    std::unique_ptr<CudaDevice> device;  // made on first use, under open_mutex_
  };

  absl::Status EnsureStarted() {
    std::call_once(start_once_, [this] { start_status_ = Start(); });
    return start_status_;
  }

  absl::Status Start() {
    FOREBAY_ASSIGN_OR_RETURN(driver_, Driver::Open());
    int count = 0;
    FOREBAY_RETURN_IF_ERROR(driver_.Call(kName, driver_.cuDeviceGetCount, &count));
    if (count == 0) return Error(FOREBAY_UNAVAILABLE, "the NVIDIA driver sees no GPU");
    gpus_.resize(count);
    for (int ordinal = 0; ordinal < count; ++ordinal) {
      FOREBAY_RETURN_IF_ERROR(
          driver_.Call(kName, driver_.cuDeviceGet, &gpus_[ordinal].handle, ordinal));
    }
    return absl::OkStatus();
  }

  absl::StatusOr<CudaDevice*> OpenGpu(int ordinal) {
    FOREBAY_ASSIGN_OR_RETURN(const int count, DeviceCount());
    FOREBAY_RETURN_IF_ERROR(CheckOrdinal(kName, ordinal, count));
    const std::lock_guard lock(open_mutex_);
    Gpu& gpu = gpus_[ordinal];
    if (gpu.device == nullptr) {
      FOREBAY_ASSIGN_OR_RETURN(gpu.device, CudaDevice::Open(driver_, gpu.handle, ordinal));
    }
    return gpu.device.get();
  }

  std::once_flag start_once_;
  absl::Status start_status_;
  Driver driver_;
  std::mutex open_mutex_;
  std::vector<Gpu> gpus_;
};

}  // namespace
}  // namespace forebay::cuda

std::unique_ptr<forebay::Backend> forebay::MakeCudaBackend() {
  return std::make_unique<cuda::CudaBackend>();
}
