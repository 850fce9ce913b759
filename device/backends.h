// The back ends that a process has: those built in, and its plug-ins. None is ever removed.
#pragma once

#include <array>
#include <atomic>
#include <memory>
#include <mutex>
#include <span>
#include <string>

#include "device/device.h"
#include "device/sim/sim_device.h"

namespace forebay {

// The list is read with no lock, since a fork may leave one held.
class Backends {
 public:
  struct Entry {
    std::string name;
    std::unique_ptr<Backend> backend;
    const void* plugin = nullptr;  // its table
    absl::Status failure{};        // of a plug-in that did not load, whose name is its path
  };

  // Loads the plug-ins in FOREBAY_PLUGINS, and starts no driver.
  Backends();

  std::span<const Entry> all() const { return {entries_.data(), count_}; }
  SimBackend& sim() const { return *sim_; }

  absl::StatusOr<const Entry*> LoadPlugin(const std::string& path);

  absl::StatusOr<Backend*> Find(const forebay_target& target) const;
  absl::StatusOr<Device*> Open(const forebay_target& target) const;
  forebay_target Best() const;

 private:
  static constexpr size_t kMost = 64;

  absl::StatusOr<const Entry*> Add(Entry entry);

  std::mutex loading_;
  std::array<Entry, kMost> entries_;
  std::atomic<size_t> count_{0};
  SimBackend* sim_ = nullptr;
};

}  // namespace forebay
