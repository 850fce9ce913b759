// The simulated device's streams and events. Each has two sides that are kept in step here: when
// its work completes (the timeline), and what can be proved about that (happens-before).
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "device/device.h"
#include "device/sim/checker.h"
#include "device/sim/happens_before.h"
#include "device/sim/timeline.h"
#include "forebay/sim.h"

namespace forebay::sim {

// The calls are those of Device and SimDevice. One that fails changes nothing.
class Streams {
 public:
  struct State {
    std::shared_ptr<Timeline::Queue> queue;
    std::shared_ptr<Lane> lane;
    bool capturing = false;
  };

  Streams(const forebay_sim_config& config, Violations& violations);

  void AdvanceTo(uint64_t now) { timeline_.AdvanceTo(now); }

  Stream CreateStream();
  absl::Status DestroyStream(Stream stream);
  absl::StatusOr<StreamInfo> InspectStream(Stream stream);
  absl::StatusOr<bool> QueryStream(Stream stream);
  absl::Status SynchronizeStream(Stream stream);
  absl::Status WaitEvent(Stream stream, Event event);
  void Synchronize();

  Event CreateEvent();
  absl::Status DestroyEvent(Event event);
  absl::Status RecordEvent(Event event, Stream stream);
  absl::Status RecordDeviceEvent(Event event);
  absl::StatusOr<bool> QueryEvent(Event event);
  absl::Status SynchronizeEvent(Event event);

  absl::Status SetStalled(Stream stream, bool stalled);
  absl::Status SetCapturing(Stream stream, bool capturing);

  // Valid until the stream is destroyed.
  absl::StatusOr<State*> Find(Stream stream);
  void QueueEffect(const State& stream, std::function<void()> effect);
  void QueueBufferWork(uint64_t stream_id);

  bool capturing() const { return captures_ > 0; }
  size_t events() const { return events_.size(); }
  uint64_t host_waits() const { return host_waits_; }
  uint64_t stream_waits() const { return stream_waits_; }

 private:
  struct Record {
    Timeline::Point point;
    Stamp stamp;
    bool captured = false;  // it is a node of a graph, and says nothing about real work
  };

  State* AddStream();
  absl::StatusOr<Record*> Find(Event event);
  absl::StatusOr<Record*> FindUncaptured(Event event);
  void CountHostWait(bool unhindered);

  Violations& violations_;
  Timeline timeline_;
  Lanes lanes_;
  std::shared_ptr<Timeline::Queue> device_queue_;  // carries the device-wide events

  absl::flat_hash_map<uint64_t, std::unique_ptr<State>> by_id_;
  absl::flat_hash_map<Stream, State*> by_handle_;
  absl::flat_hash_map<uint64_t, State*> by_thread_;
  std::vector<Stream> spare_handles_;
  absl::flat_hash_map<Event, Record> events_;

  size_t captures_ = 0;
  uint64_t host_waits_ = 0;
  uint64_t stream_waits_ = 0;
};

}  // namespace forebay::sim
