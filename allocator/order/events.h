// A pool's use of the device's streams and events: it counts the calls and recycles the events.
//
// During a graph capture it records nothing, asks nothing and does not make the host wait, for any
// stream may join the capture at any moment. Frees then stay pending, which is always safe.
#pragma once

#include <optional>
#include <vector>

#include "allocator/order/captures.h"
#include "device/device.h"
#include "stats/driver_counters.h"

namespace forebay {

// A stream's handle if that is known to be alive.
using LiveStream = std::optional<Stream>;

class Events {
 public:
  Events(Captures& captures, DriverCounters& counters);
  Events(const Events&) = delete;
  Events& operator=(const Events&) = delete;
  ~Events() { DestroySpares(); }

  Captures& captures() const { return captures_; }
  DriverCounters& counters() const { return counters_; }

  // An event behind the work queued on the stream, or on the whole device if there is no stream.
  // It is null for the idle stream, and for a device that has no such event and is waited for.
  absl::StatusOr<Event> Record(LiveStream stream);
  void Recycle(Event event) { spare_.push_back(event); }
  void DestroySpares();

  // A query that fails proves nothing, so it answers false.
  bool IsComplete(Event event);
  bool IsIdle(Stream stream);

  absl::Status WaitOnStream(Stream stream, Event event);
  absl::Status WaitOnHost(Event event);

 private:
  Captures& captures_;
  Device& device_;
  DeviceEvents* device_events_;  // null if the device lacks them
  DriverCounters& counters_;
  std::vector<Event> spare_;
};

}  // namespace forebay
