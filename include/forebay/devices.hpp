// Targets and properties as C++ values, over devices.h. Header-only; needs C++17.
//
//   const forebay::Target target("cuda:1");
//   target.make_current();
//   const int64_t warp = forebay::PropertiesOf(target.device()).warp_size;
#pragma once

#include <array>
#include <optional>
#include <ostream>
#include <string>

#include "forebay/devices.h"
#include "forebay/forebay.hpp"

namespace forebay {  // NOLINT(modernize-concat-nested-namespaces): that needs C++20
inline namespace v1 {

class Target {
 public:
  explicit Target(const std::string& text) { Check(forebay_parse_target(text.c_str(), &target_)); }
  explicit Target(const forebay_target& target) noexcept : target_(target) {}
  // With all of the device's features.
  explicit Target(Device device) { Check(forebay_get_target(device.get(), &target_)); }

  static Target Host() noexcept { return Target(forebay_host_target()); }
  static Target Best() {
    forebay_target best;
    Check(forebay_best_target(&best));
    return Target(best);
  }

  const forebay_target& get() const noexcept { return target_; }
  bool has(forebay_feature feature) const noexcept { return (target_.features & feature) != 0; }

  std::string str() const {
    std::array<char, FOREBAY_TARGET_TEXT_SIZE> text{};
    Check(forebay_print_target(&target_, text.data()));
    return text.data();
  }

  Device device() const { return Device(str()); }

  // The index of this thread's current device of the architecture. A host has none.
  std::optional<int> current() const {
    int32_t index = 0;
    Check(forebay_get_current_device(&target_, &index));
    return index == FOREBAY_NO_INDEX ? std::nullopt : std::optional<int>(index);
  }
  void make_current() const { Check(forebay_set_current_device(&target_)); }

  friend bool operator==(const Target& a, const Target& b) noexcept { return Order(a, b) == 0; }
  friend bool operator!=(const Target& a, const Target& b) noexcept { return Order(a, b) != 0; }
  friend bool operator<(const Target& a, const Target& b) noexcept { return Order(a, b) < 0; }
  friend std::ostream& operator<<(std::ostream& out, const Target& target) {
    return out << target.str();
  }

 private:
  static int Order(const Target& a, const Target& b) noexcept {
    return forebay_compare_targets(&a.target_, &b.target_);
  }

  forebay_target target_{};
};

inline forebay_properties PropertiesOf(Device device) {
  forebay_properties properties;
  Check(forebay_get_properties(device.get(), &properties, sizeof properties));
  return properties;
}

// Returns the name of its back end.
inline std::string LoadPlugin(const std::string& path) {
  const char* name = nullptr;
  Check(forebay_load_plugin(path.c_str(), &name));
  return name;
}

// For "sycl", pass a sycl::queue's address; for "opencl", a cl_command_queue.
inline Device DeviceOfStream(const std::string& backend, forebay_stream stream) {
  forebay_device* device = nullptr;
  Check(forebay_find_device_of_stream(backend.c_str(), stream, &device));
  return Device(device);
}

}  // namespace v1
}  // namespace forebay
