// The half of a device that is streams and events, for one whose work runs on the host's threads.
#pragma once

#include "device/host/host_streams.h"

namespace forebay::host {

class ThreadedDevice : public Device, public DeviceEvents {
 public:
  using Device::Device;

  absl::Status Synchronize() override {
    streams_.Synchronize();
    return absl::OkStatus();
  }

  absl::StatusOr<Stream> CreateStream(int /*priority*/) override { return streams_.CreateStream(); }
  absl::Status DestroyStream(Stream stream) override { return streams_.DestroyStream(stream); }
  absl::StatusOr<StreamInfo> InspectStream(Stream stream) override {
    return streams_.InspectStream(stream);
  }
  absl::StatusOr<bool> QueryStream(Stream stream) override { return streams_.QueryStream(stream); }
  absl::Status SynchronizeStream(Stream stream) override {
    return streams_.SynchronizeStream(stream);
  }
  absl::Status WaitEvent(Stream stream, Event event) override {
    return streams_.WaitEvent(stream, event);
  }
  absl::Status EnqueueCallback(Stream stream, void (*function)(void*), void* context) override {
    if (!function) return Error(FOREBAY_INVALID_ARGUMENT, "the callback is null");
    return streams_.Enqueue(stream, [=] { function(context); });
  }

  absl::StatusOr<Event> CreateEvent() override { return streams_.CreateEvent(); }
  absl::Status DestroyEvent(Event event) override { return streams_.DestroyEvent(event); }
  absl::Status RecordEvent(Event event, Stream stream) override {
    return streams_.RecordEvent(event, stream);
  }
  absl::Status RecordDeviceEvent(Event event) override { return streams_.RecordDeviceEvent(event); }
  absl::StatusOr<bool> QueryEvent(Event event) override { return streams_.QueryEvent(event); }
  absl::Status SynchronizeEvent(Event event) override { return streams_.SynchronizeEvent(event); }

  absl::StatusOr<DeviceEvents*> device_events() override { return this; }

 protected:
  HostStreams streams_;
};

}  // namespace forebay::host
