// A device as the service sees it: its options, its limit, its registered streams and its pools.
#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "allocator/pool/pool.h"
#include "allocator/service/idle_timer.h"
#include "device/sim/sim_device.h"

namespace forebay {

class ServedDevice;

struct OomCallback {
  forebay_oom_callback function;
  void* context;
  friend bool operator==(OomCallback, OomCallback) = default;
};

// Shared, so that a thread that visits every pool may hold one while another destroys it.
struct ServedPool {
  ServedPool(std::shared_ptr<ServedDevice> owner, std::string name, Settings settings,
             MemoryInfo memory);

  std::shared_ptr<ServedDevice> device;
  Pool pool;
  std::atomic<uint64_t> failed_allocations{0};
  std::vector<OomCallback> callbacks;     // under the service's mutex
  std::unique_ptr<IdleTimer> idle_timer;  // likewise
};

class ServedDevice : public std::enable_shared_from_this<ServedDevice> {
 public:
  // `mutex` is the service's.
  ServedDevice(Device& device, std::mutex& mutex);
  ServedDevice(const ServedDevice&) = delete;
  ServedDevice& operator=(const ServedDevice&) = delete;
  ~ServedDevice();

  Device& device() const { return device_; }
  SimDevice* sim() const { return sim_; }  // null for any other kind
  const std::string& name() const { return name_; }
  DeviceBudget& budget() { return *budget_; }  // once there is a pool

  // Fails in a forked child that cannot use the device. Ask before any other call.
  absl::Status CheckUsable() const;
  bool abandoned() const { return abandoned_; }

  absl::Status Configure(std::string_view options);
  absl::StatusOr<forebay_config> DescribeConfig();
  absl::Status SetLimit(size_t limit);

  absl::Status RegisterStream(Stream stream);
  // Returns whether it was registered.
  bool UnregisterStream(Stream stream);

  absl::StatusOr<ServedPool*> DefaultPool();
  absl::StatusOr<ServedPool*> CreatePool(std::string name, std::string_view options);
  absl::Status DestroyPool(ServedPool& served);
  void DropPools();

  // Tries the pool, then the device's other pools' idle memory, then the user's callbacks.
  absl::StatusOr<Address> Allocate(ServedPool& served, const Request& request);
  void AddCallback(ServedPool& served, OomCallback callback);
  bool RemoveCallback(ServedPool& served, OomCallback callback);

  // A removable device runs `remove` when the last of its pools has gone.
  void OnDestruction(std::function<void()> remove) { remove_ = std::move(remove); }
  bool is_removable() const { return remove_ != nullptr; }

  // With the service's mutex held.
  void AppendPools(std::vector<std::shared_ptr<ServedPool>>& pools) const;
  void BeforeFork();
  void AfterFork(bool in_child);

 private:
  absl::StatusOr<Options> CurrentOptions() const;
  absl::StatusOr<Settings> ResolveHere(const Options& options) const;
  ServedPool* AddPool(std::string name, Settings settings, MemoryInfo memory);
  std::vector<std::shared_ptr<ServedPool>> Pools() const;
  bool IsHopeless(ServedPool& served, size_t bytes);
  absl::StatusOr<Address> AllocateWithOthersHelp(ServedPool& served, const Request& request);

  Device& device_;
  SimDevice* const sim_;
  const std::string name_;
  std::mutex& mutex_;
  std::function<void()> remove_;
  bool abandoned_ = false;
  bool stops_timers_at_exit_ = false;

  std::optional<Options> options_;  // empty: FOREBAY_CONF alone
  std::string backing_reason_;
  std::optional<DeviceBudget> budget_;
  std::vector<std::shared_ptr<ServedPool>> pools_;
  std::atomic<ServedPool*> default_pool_{nullptr};
  absl::flat_hash_map<Stream, uint64_t> streams_;  // registered, with their ids
};

}  // namespace forebay
