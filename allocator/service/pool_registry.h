// Makes and destroys a device's pools.
//
// Each kind of memory has a default pool, which is made at its first use and lasts as long as the
// device. It brings the budget that all the device's pools of that kind share.
//
// A driver lets go of a graph in its own time, so the owner of a graph pool cannot know when to
// destroy it. If it is too early, the pool becomes an orphan, and goes when its graphs have.
#pragma once

#include <array>

#include "allocator/service/driver_room.h"
#include "allocator/service/exit_tasks.h"
#include "allocator/service/peer_access.h"
#include "allocator/service/stream_registry.h"

namespace forebay {

class PoolRegistry {
 public:
  PoolRegistry(Captures& captures, SharedGpu& gpu, DevicePools pools, DeviceOptions& options,
               const DriverRoom& driver_room, StreamRegistry& streams, PeerAccess& peers);

  // The handle by which the program knows the device. Each pool will keep it alive.
  void set_device_handle(std::weak_ptr<forebay_device> handle) { handle_ = std::move(handle); }

  absl::StatusOr<ServedPool*> DefaultPool(forebay_memory_kind kind = FOREBAY_DEVICE_MEMORY);
  // It makes the default pool, if there is none; the second is null then.
  absl::StatusOr<DeviceBudget*> Budget(forebay_memory_kind kind = FOREBAY_DEVICE_MEMORY);
  DeviceBudget* BudgetIfStarted();

  absl::StatusOr<ServedPool*> Create(const forebay_pool_spec& spec);
  // A pool like the default one, for a capture that nobody has announced.
  SharedPool CreateForOneGraph(const std::string& name, MemoryInfo memory)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(service_mutex);
  absl::Status Destroy(ServedPool& served);
  // Whatever they hold.
  void DestroyAll();

  // The counts and peaks that outlast their pools, so that a device's totals never fall.
  forebay_stats StatsOfDestroyed(forebay_memory_kind kind) const;
  // Over all pools of the device's own memory, past and present.
  forebay_stats Totals();
  // The device's peaks, and not those that a named pool shows by itself.
  void ResetPeaks(forebay_memory_kind kind);

  Pools Orphans() const;
  absl::Status ReapOrphans();

 private:
  struct Kind {
    std::optional<DeviceBudget> budget;  // set before the default pool
    std::atomic<ServedPool*> default_pool{nullptr};
    forebay_stats of_destroyed ABSL_GUARDED_BY(service_mutex){};
  };

  absl::StatusOr<MemoryInfo> MemoryOf(MemorySource& source) const;
  absl::Status CheckParent(ServedPool& parent, const forebay_pool_spec& spec) const;
  SharedPool Add(const forebay_pool_spec& spec, const Settings& settings, MemoryInfo memory)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(service_mutex);
  void Remove(ServedPool& served);

  Captures& captures_;
  Device& device_;
  SharedGpu& gpu_;
  const DevicePools pools_;
  DeviceOptions& options_;
  const DriverRoom& driver_room_;
  StreamRegistry& streams_;
  PeerAccess& peers_;
  std::weak_ptr<forebay_device> handle_;
  ExitTasks exit_tasks_;
  std::array<Kind, 3> kinds_;
  Pools orphans_ ABSL_GUARDED_BY(service_mutex);
};

}  // namespace forebay
