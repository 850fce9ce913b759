#include "device/host/host_streams.h"

#include <pthread.h>

#include <algorithm>
#include <atomic>
#include <deque>
#include <system_error>
#include <utility>

namespace forebay::host {
namespace {

// Handles are never reused, so a dead one is always refused.
uint64_t NextId() {
  static std::atomic<uint64_t> last{0};
  return last.fetch_add(1, std::memory_order_relaxed) + 1;
}

// Aligned like a pointer, and clear of the constants that name a GPU's default streams.
void* HandleOf(uint64_t id) { return ToPointer(id * 64); }

}  // namespace

struct HostStreams::Worker : std::enable_shared_from_this<Worker> {
  explicit Worker(HostStreams& streams) : owner(streams) {}

  HostStreams& owner;
  const uint64_t id = NextId();
  std::deque<std::function<void()>> queue;  // the front stays while it runs
  std::condition_variable wake;
  uint64_t completed = 0;
  bool has_thread = false;  // it starts with the first work
  bool destroyed = false;

  // What `completed` will be once the work now queued has run.
  uint64_t end() const { return completed + queue.size(); }

  void Destroy() {
    destroyed = true;
    wake.notify_one();
  }
};

HostStreams::HostStreams() { streams_[nullptr] = std::make_shared<Worker>(*this); }

HostStreams::~HostStreams() {
  std::unique_lock lock(mutex_);
  for (const auto& worker : running_) worker->Destroy();
  progress_.wait(lock, [&] { return running_.empty(); });
}

Stream HostStreams::CreateStream() {
  const std::lock_guard lock(mutex_);
  const auto worker = std::make_shared<Worker>(*this);
  return streams_.emplace(HandleOf(worker->id), worker).first->first;
}

absl::Status HostStreams::DestroyStream(Stream stream) {
  if (!stream) return Error(FOREBAY_DEVICE_ERROR, "host:0's default stream cannot be destroyed");
  const std::lock_guard lock(mutex_);
  FOREBAY_ASSIGN_OR_RETURN(Worker* const worker, Find(stream));
  worker->Destroy();
  streams_.erase(stream);
  return absl::OkStatus();
}

absl::StatusOr<StreamInfo> HostStreams::InspectStream(Stream stream) {
  const std::lock_guard lock(mutex_);
  FOREBAY_ASSIGN_OR_RETURN(const Worker* const worker, Find(stream));
  return StreamInfo{.id = worker->id};
}

absl::StatusOr<bool> HostStreams::QueryStream(Stream stream) {
  const std::lock_guard lock(mutex_);
  FOREBAY_ASSIGN_OR_RETURN(const Worker* const worker, Find(stream));
  return worker->queue.empty();
}

absl::Status HostStreams::SynchronizeStream(Stream stream) {
  std::unique_lock lock(mutex_);
  FOREBAY_ASSIGN_OR_RETURN(Worker* const worker, Find(stream));
  Await(lock, EndOf(*worker));
  return absl::OkStatus();
}

absl::Status HostStreams::WaitEvent(Stream stream, Event event) {
  if (!stream) return SynchronizeEvent(event);
  const std::lock_guard lock(mutex_);
  FOREBAY_ASSIGN_OR_RETURN(Worker* const worker, Find(stream));
  FOREBAY_ASSIGN_OR_RETURN(const Record* const record, Find(event));
  if (Reached(*record)) return absl::OkStatus();
  return Push(*worker, [this, awaited = *record] {
    std::unique_lock worker_lock(mutex_);
    Await(worker_lock, awaited);
  });
}

absl::Status HostStreams::Enqueue(Stream stream, std::function<void()> work) {
  if (!stream) {
    work();
    return absl::OkStatus();
  }
  const std::lock_guard lock(mutex_);
  FOREBAY_ASSIGN_OR_RETURN(Worker* const worker, Find(stream));
  return Push(*worker, std::move(work));
}

void HostStreams::Synchronize() {
  std::unique_lock lock(mutex_);
  Await(lock, EndOfAll());
}

Event HostStreams::CreateEvent() { return Add(nullptr); }

absl::Status HostStreams::DestroyEvent(Event event) {
  const std::lock_guard lock(mutex_);
  FOREBAY_RETURN_IF_ERROR(Find(event).status());
  events_.erase(event);
  return absl::OkStatus();
}

absl::Status HostStreams::RecordEvent(Event event, Stream stream) {
  const std::lock_guard lock(mutex_);
  FOREBAY_ASSIGN_OR_RETURN(Record* const record, Find(event));
  FOREBAY_ASSIGN_OR_RETURN(Worker* const worker, Find(stream));
  if (record->foreign()) {
    return Error(FOREBAY_DEVICE_ERROR, "only its creator may record a shared event on host:0");
  }
  if (record->signal && !worker->queue.empty()) {
    FOREBAY_RETURN_IF_ERROR(Push(*worker, [this, signal = record->signal] {
      const std::lock_guard worker_lock(mutex_);
      signal->Fire();
    }));
    record->signal->Expect();
  }
  record->points = EndOf(*worker);
  return absl::OkStatus();
}

absl::Status HostStreams::RecordDeviceEvent(Event event) {
  const std::lock_guard lock(mutex_);
  FOREBAY_ASSIGN_OR_RETURN(Record* const record, Find(event));
  if (record->signal) {
    return Error(FOREBAY_DEVICE_ERROR, "a shared event must be recorded on a stream of host:0");
  }
  record->points = EndOfAll();
  return absl::OkStatus();
}

absl::StatusOr<bool> HostStreams::QueryEvent(Event event) {
  const std::lock_guard lock(mutex_);
  FOREBAY_ASSIGN_OR_RETURN(const Record* const record, Find(event));
  return Reached(*record);
}

absl::Status HostStreams::SynchronizeEvent(Event event) {
  std::unique_lock lock(mutex_);
  FOREBAY_ASSIGN_OR_RETURN(const Record* const record, Find(event));
  Await(lock, Record(*record));  // a copy: the event may change during the wait
  return absl::OkStatus();
}

absl::StatusOr<Sharing::SharedEvent> HostStreams::CreateSharedEvent() {
  FOREBAY_ASSIGN_OR_RETURN(auto signal, emulation::SharedSignal::Create());
  FOREBAY_ASSIGN_OR_RETURN(const Sharing::Token token, signal->Token());
  return Sharing::SharedEvent{Add(std::move(signal)), token};
}

absl::StatusOr<Event> HostStreams::OpenSharedEvent(const Sharing::Token& token) {
  FOREBAY_ASSIGN_OR_RETURN(auto signal, emulation::SharedSignal::Open(token));
  return Add(std::move(signal));
}

void HostStreams::AfterForkInChild() {
  // A condition variable still counts the waiters that vanished, and even destroying it would hang.
  std::construct_at(&progress_);
  for (const auto& worker : running_) {
    std::construct_at(&worker->wake);
    worker->completed += worker->queue.size();
    worker->queue.clear();
    worker->has_thread = false;
  }
  running_.clear();
  ++forks_;
  mutex_.unlock();
}

Event HostStreams::Add(std::shared_ptr<emulation::SharedSignal> signal) {
  const std::lock_guard lock(mutex_);
  return events_.emplace(static_cast<Event>(HandleOf(NextId())), Record{{}, std::move(signal)})
      .first->first;
}

absl::StatusOr<HostStreams::Worker*> HostStreams::Find(Stream stream) {
  if (const auto found = streams_.find(stream); found != streams_.end()) return found->second.get();
  return Error(FOREBAY_DEVICE_ERROR, "stream %p was destroyed or never created on host:0", stream);
}

absl::StatusOr<HostStreams::Record*> HostStreams::Find(Event event) {
  if (const auto found = events_.find(event); found != events_.end()) return &found->second;
  return Error(FOREBAY_DEVICE_ERROR, "event %p was destroyed or never created on host:0", event);
}

absl::Status HostStreams::Push(Worker& worker, std::function<void()> work) {
  if (!worker.has_thread) {
    // Not std::thread, which throws when it fails, and whose state would leak in a forked child.
    const auto serve = [](void* argument) -> void* {
      auto& self = *static_cast<Worker*>(argument);
      self.owner.Serve(self);
      return nullptr;
    };
    pthread_t thread{};
    if (const int error = pthread_create(&thread, nullptr, serve, &worker); error != 0) {
      return Error(FOREBAY_DEVICE_ERROR, "cannot start a stream's thread on host:0: %s",
                   std::generic_category().message(error));
    }
    pthread_detach(thread);
    worker.has_thread = true;
    running_.push_back(worker.shared_from_this());
  }
  worker.queue.push_back(std::move(work));
  worker.wake.notify_one();
  return absl::OkStatus();
}

HostStreams::Points HostStreams::EndOfAll() const {
  Points points;
  for (const auto& worker : running_) points.push_back({worker, worker->end()});
  return points;
}

HostStreams::Points HostStreams::EndOf(Worker& worker) {
  return {{worker.shared_from_this(), worker.end()}};
}

bool HostStreams::Reached(const Points& points) {
  return std::ranges::all_of(
      points, [](const Point& point) { return point.worker->completed >= point.count; });
}

void HostStreams::Await(std::unique_lock<std::mutex>& lock, const Points& points) {
  progress_.wait(lock, [&] { return Reached(points); });
}

bool HostStreams::Reached(const Record& record) {
  return record.foreign() ? record.signal->Done() : Reached(record.points);
}

void HostStreams::Await(std::unique_lock<std::mutex>& lock, const Record& record) {
  if (record.foreign()) {
    lock.unlock();
    record.signal->Wait();
    lock.lock();
  } else {
    Await(lock, record.points);
  }
}

void HostStreams::Serve(Worker& worker) {
  std::unique_lock lock(mutex_);
  const uint64_t forks = forks_;
  while (true) {
    worker.wake.wait(lock, [&] { return worker.destroyed || !worker.queue.empty(); });
    if (worker.queue.empty()) break;
    const std::function<void()>& work = worker.queue.front();
    lock.unlock();
    work();
    lock.lock();
    if (forks != forks_) return;  // the work forked, and this is the child
    worker.queue.pop_front();
    ++worker.completed;
    progress_.notify_all();
  }
  std::erase(running_, worker.shared_from_this());
  progress_.notify_all();
}

}  // namespace forebay::host
