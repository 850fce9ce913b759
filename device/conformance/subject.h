// A device under test, and the means to keep its streams busy.
#pragma once

#include <chrono>
#include <future>
#include <memory>
#include <string>
#include <vector>

#include "device/device.h"
#include "forebay/sim.h"

namespace forebay::conformance {

// The defaults suit a device that runs by itself.
class Subject {
 public:
  Subject(std::shared_ptr<Backend> backend, Device& device)
      : backend_(std::move(backend)), device_(device) {}
  Subject(const Subject&) = delete;
  Subject& operator=(const Subject&) = delete;
  virtual ~Subject() = default;

  Backend& backend() { return *backend_; }
  Device& device() { return device_; }

  // Keeps the stream busy until Release, by a callback that blocks. One stream is held at a time.
  virtual void Hold(Stream stream, std::chrono::seconds patience);
  // `destroyed` says that the stream's handle is no longer valid.
  virtual void Release(Stream stream, bool destroyed);
  // Gives queued work a moment in which to run.
  virtual void LetTimePass();
  // Breaches of the driver's rules, if the subject can see them. There must be none.
  virtual std::vector<std::string> Violations() { return {}; }

 private:
  // These outlive the back end, which may still be running the callback.
  std::promise<void> release_;
  std::future<void> released_;
  std::chrono::seconds patience_{};
  std::shared_ptr<Backend> backend_;
  Device& device_;
};

// One of two simulated devices.
absl::StatusOr<std::unique_ptr<Subject>> MakeSimSubject(const forebay_sim_config& config);

// The named device, with these plug-ins loaded as well as those in FOREBAY_PLUGINS.
absl::StatusOr<std::unique_ptr<Subject>> OpenSubject(const std::string& name,
                                                     const std::vector<std::string>& plugins);

}  // namespace forebay::conformance
