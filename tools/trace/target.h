// The device that a trace is played on, reached through the C ABI alone.
#pragma once

#include <memory>
#include <string>

#include "device/status.h"
#include "forebay/forebay.h"
#include "forebay/sim.h"

namespace forebay {

// What a call of the C ABI returned, with its message.
absl::Status FromApi(forebay_status status);

// The options in force: those in FOREBAY_CONF, and then `options`, which override them.
std::string WithInheritedOptions(const std::string& options);

struct TargetSpec {
  std::string device = "sim";
  forebay_sim_config sim = FOREBAY_SIM_DEFAULTS;  // for a simulated device
  std::string options;                            // "name=value,...", over FOREBAY_CONF
  // Over both. They suit this device alone, and so are no part of any advice.
  std::string overrides{};  // NOLINT(readability-redundant-member-init): so that it may be left out
  bool has_threads = false;  // whether several will allocate from it

  bool simulated() const { return device == "sim" || device == "sim:0"; }
};

// A configured device. A simulated one is new, and dies with this object.
class Target {
 public:
  static absl::StatusOr<Target> Open(const TargetSpec& spec);

  forebay_device* device() const { return device_; }
  bool simulated() const { return owned_ != nullptr; }

 private:
  struct SimDestroyer {
    void operator()(forebay_device* device) const { forebay_sim_destroy(device); }
  };

  Target() = default;

  forebay_device* device_ = nullptr;
  std::unique_ptr<forebay_device, SimDestroyer> owned_;
};

}  // namespace forebay
