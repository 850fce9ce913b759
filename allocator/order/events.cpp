#include "allocator/order/events.h"

namespace forebay {

Events::Events(Device& device, DriverCounters& counters)
    : device_(device),
      device_events_(device.device_events().value_or(nullptr)),
      counters_(counters) {}

Events::~Events() {
  for (Event event : spare_) device_.DestroyEvent(event).IgnoreError();
}

absl::StatusOr<Event> Events::Record(LiveStream stream) {
  if (!stream && device_events_ == nullptr) {
    ++counters_.host_waits;
    FOREBAY_RETURN_IF_ERROR(device_.Synchronize());
    return Event{};
  }
  if (spare_.empty()) {
    FOREBAY_ASSIGN_OR_RETURN(Event fresh, device_.CreateEvent());
    spare_.push_back(fresh);
  }
  Event event = spare_.back();
  ++counters_.event_records;
  FOREBAY_RETURN_IF_ERROR(stream ? device_.RecordEvent(event, *stream)
                                 : device_events_->RecordDeviceEvent(event));
  spare_.pop_back();
  return event;
}

bool Events::IsComplete(Event event) {
  ++counters_.event_queries;
  return device_.QueryEvent(event).value_or(false);
}

bool Events::IsIdle(Stream stream) {
  ++counters_.event_queries;
  return device_.QueryStream(stream).value_or(false);
}

absl::Status Events::WaitOnStream(Stream stream, Event event) {
  ++counters_.stream_waits;
  return device_.WaitEvent(stream, event);
}

absl::Status Events::WaitOnHost(Event event) {
  ++counters_.host_waits;
  return device_.SynchronizeEvent(event);
}

}  // namespace forebay
