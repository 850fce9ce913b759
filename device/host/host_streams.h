// The host device's streams, each a thread, and its events.
#pragma once

#include <condition_variable>
#include <cstdint>
#include <functional>
#include <memory>
#include <mutex>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/inlined_vector.h"
#include "device/device.h"
#include "device/shared_signal.h"

namespace forebay::host {

// The calls are those of Device and Sharing. No lock is held while work runs or a call waits.
class HostStreams {
 public:
  HostStreams();
  HostStreams(const HostStreams&) = delete;
  HostStreams& operator=(const HostStreams&) = delete;
  // Waits for all queued work.
  ~HostStreams();

  Stream CreateStream();
  absl::Status DestroyStream(Stream stream);
  absl::StatusOr<StreamInfo> InspectStream(Stream stream);
  absl::StatusOr<bool> QueryStream(Stream stream);
  absl::Status SynchronizeStream(Stream stream);
  absl::Status WaitEvent(Stream stream, Event event);
  // On the null stream the work runs at once, on the calling thread.
  absl::Status Enqueue(Stream stream, std::function<void()> work);
  void Synchronize();

  Event CreateEvent();
  absl::Status DestroyEvent(Event event);
  absl::Status RecordEvent(Event event, Stream stream);
  absl::Status RecordDeviceEvent(Event event);
  absl::StatusOr<bool> QueryEvent(Event event);
  absl::Status SynchronizeEvent(Event event);

  absl::StatusOr<Sharing::SharedEvent> CreateSharedEvent();
  absl::StatusOr<Event> OpenSharedEvent(const Sharing::Token& token);

  void BeforeFork() { mutex_.lock(); }
  void AfterForkInParent() { mutex_.unlock(); }
  // The threads are gone, so their work is dropped and counts as complete.
  void AfterForkInChild();

 private:
  struct Worker;
  // Reached once that much of the worker's work is complete.
  struct Point {
    std::shared_ptr<Worker> worker;
    uint64_t count = 0;
  };
  using Points = absl::InlinedVector<Point, 1>;
  struct Record {
    Points points;
    std::shared_ptr<emulation::SharedSignal> signal;  // of a shared event

    bool foreign() const { return signal && !signal->ours(); }
  };

  Event Add(std::shared_ptr<emulation::SharedSignal> signal);

  // These need the lock.
  absl::StatusOr<Worker*> Find(Stream stream);
  absl::StatusOr<Record*> Find(Event event);
  absl::Status Push(Worker& worker, std::function<void()> work);
  Points EndOfAll() const;
  static Points EndOf(Worker& worker);
  static bool Reached(const Points& points);
  void Await(std::unique_lock<std::mutex>& lock, const Points& points);
  static bool Reached(const Record& record);
  void Await(std::unique_lock<std::mutex>& lock, const Record& record);

  void Serve(Worker& worker);

  std::mutex mutex_;
  std::condition_variable progress_;
  absl::flat_hash_map<Stream, std::shared_ptr<Worker>> streams_;
  std::vector<std::shared_ptr<Worker>> running_;  // with a thread; includes destroyed streams
  absl::flat_hash_map<Event, Record> events_;
  uint64_t forks_ = 0;
};

}  // namespace forebay::host
