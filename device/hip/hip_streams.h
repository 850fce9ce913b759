// A HIP GPU's streams and events.
//
// A HIP event points to the stream of its latest record, and a query or a wait reads that stream
// even after it is destroyed. Destroying one completes its work, so its events are never asked
// again.
#pragma once

#include <memory>
#include <mutex>
#include <shared_mutex>

#include "absl/container/flat_hash_map.h"
#include "device/hip/gpu.h"

namespace forebay::hip {

// The calls are those of Device.
class HipStreams {
 public:
  explicit HipStreams(const Gpu& gpu) : gpu_(gpu), runtime_(gpu.runtime()) {}

  absl::StatusOr<Stream> CreateStream(int priority);
  absl::Status DestroyStream(Stream stream);
  absl::StatusOr<StreamInfo> InspectStream(Stream stream) const;
  absl::StatusOr<bool> QueryStream(Stream stream) const;
  absl::Status SynchronizeStream(Stream stream) const;
  absl::Status WaitEvent(Stream stream, Event event);
  absl::Status EnqueueCallback(Stream stream, void (*function)(void*), void* context) const;

  absl::StatusOr<Event> CreateEvent() const;
  absl::Status DestroyEvent(Event event);
  absl::Status RecordEvent(Event event, Stream stream);
  absl::StatusOr<bool> QueryEvent(Event event);
  absl::Status SynchronizeEvent(Event event);

 private:
  struct Life {
    std::shared_mutex mutex;
    bool over = false;
  };

  absl::StatusOr<uint64_t> IdOf(Stream stream) const;
  // Makes a call that reads the event's stream, or answers true if that stream is gone.
  template <class Call>
  absl::StatusOr<bool> UnlessOrphaned(Event event, Call call);

  const Gpu& gpu_;
  const Runtime& runtime_;
  std::mutex mutex_;
  absl::flat_hash_map<Stream, std::shared_ptr<Life>> lives_;
  absl::flat_hash_map<Event, std::shared_ptr<Life>> recorded_on_;
};

}  // namespace forebay::hip
