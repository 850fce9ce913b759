// Which pool serves a graph capture.
//
// A graph keeps the addresses that it was captured with, so it must not share the default pool's
// free memory with ordinary work. A request to the default pool on a capturing stream therefore
// goes to another: the pool that the program announced the capture with, or else one that is made
// for this graph, and used again when the graph is gone.
#pragma once

#include "absl/container/flat_hash_map.h"
#include "allocator/service/pool_registry.h"
#include "allocator/service/reclaimer.h"

namespace forebay {

// Thread-safe.
class CaptureRouter {
 public:
  CaptureRouter(Captures& captures, DevicePools pools, PoolRegistry& registry,
                const Reclaimer& reclaimer);

  absl::Status Announce(ServedPool& served, Stream stream);
  absl::Status Conclude(ServedPool& served);
  // A capture is about to begin on some stream.
  void Expect();

  // Null if the stream is in no capture.
  absl::StatusOr<SharedPool> PoolFor(Stream stream);
  // The pools that were made for one graph each.
  Pools OwnPools() const;
  // For a reset, which ends all graphs; and for the device's end.
  void ForgetGraphs();
  void ForgetPools();

 private:
  struct GraphPool {
    std::shared_ptr<Capture> graph;
    SharedPool served;
  };

  absl::Status MakeRoom();
  void CloseFastPaths() const;
  SharedPool FindOrReuse(const std::shared_ptr<Capture>& capture)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(service_mutex);

  Captures& captures_;
  const DevicePools pools_;
  PoolRegistry& registry_;
  const Reclaimer& reclaimer_;
  std::atomic<uint64_t> last_announcement_{0};
  absl::flat_hash_map<uint64_t, SharedPool> announced_ ABSL_GUARDED_BY(service_mutex);
  std::vector<GraphPool> own_pools_ ABSL_GUARDED_BY(service_mutex);
};

}  // namespace forebay
