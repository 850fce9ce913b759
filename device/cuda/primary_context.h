// A GPU's primary context, the one that the CUDA runtime and every framework use too.
#pragma once

#include <atomic>
#include <mutex>
#include <string>
#include <utility>

#include "device/cuda/driver.h"

namespace forebay::cuda {

// A context costs hundreds of MiB on its GPU, so it is retained only when first needed.
class PrimaryContext {
 public:
  PrimaryContext(const Driver& driver, CUdevice device, std::string device_name)
      : driver_(driver), device_(device), device_name_(std::move(device_name)) {}
  PrimaryContext(const PrimaryContext&) = delete;
  PrimaryContext& operator=(const PrimaryContext&) = delete;
  ~PrimaryContext();

  bool retained() const { return context_.load(std::memory_order_acquire) != nullptr; }
  absl::StatusOr<CUcontext> Get();

  // Makes one driver call in this context. The result `answer` is no failure; it gives false.
  template <class Signature, class... Args>
  absl::StatusOr<bool> Ask(Result answer, const EntryPoint<Signature>& entry, Args... args) {
    FOREBAY_ASSIGN_OR_RETURN(const bool pushed, Enter());
    const Result result = entry(args...);
    if (pushed) Leave();
    if (result == Result::kSuccess) return true;
    if (result == answer) return false;
    return driver_.Failure(result, entry.name, device_name_);
  }

  template <class Signature, class... Args>
  absl::Status Call(const EntryPoint<Signature>& entry, Args... args) {
    return Ask(Result::kSuccess, entry, args...).status();
  }

 private:
  // Makes the context current, and says whether it had to. Usually it is current already, and the
  // whole cost is the driver reading one thread-local variable.
  absl::StatusOr<bool> Enter();
  void Leave() const;

  const Driver& driver_;
  const CUdevice device_;
  const std::string device_name_;
  std::mutex retain_mutex_;
  std::atomic<CUcontext> context_{nullptr};
};

}  // namespace forebay::cuda
