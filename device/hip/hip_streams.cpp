#include "device/hip/hip_streams.h"

#include <atomic>

namespace forebay::hip {

template <class Call>
absl::StatusOr<bool> HipStreams::UnlessOrphaned(Event event, Call call) {
  std::unique_lock lock(mutex_);
  const auto found = recorded_on_.find(event);
  const std::shared_ptr<Life> life = found != recorded_on_.end() ? found->second : nullptr;
  lock.unlock();
  if (life == nullptr) return call();
  const std::shared_lock alive(life->mutex);
  return life->over ? true : call();
}

absl::StatusOr<Stream> HipStreams::CreateStream(int priority) {
  hipStream_t stream = nullptr;
  FOREBAY_RETURN_IF_ERROR(
      gpu_.Call(runtime_.hipStreamCreateWithPriority, &stream, kStreamNonBlocking, priority));
  return Stream{stream};
}

absl::Status HipStreams::DestroyStream(Stream stream) {
  // Waiting first keeps the queries of other threads from waiting too.
  SynchronizeStream(stream).IgnoreError();
  std::unique_lock lock(mutex_);
  auto known = lives_.extract(stream);
  lock.unlock();
  const std::shared_ptr<Life> life = known ? known.mapped() : std::make_shared<Life>();
  const std::lock_guard ending(life->mutex);
  FOREBAY_RETURN_IF_ERROR(gpu_.Call(runtime_.hipStreamDestroy, Native(stream)));
  life->over = true;
  return absl::OkStatus();
}

absl::StatusOr<StreamInfo> HipStreams::InspectStream(Stream stream) const {
  StreamInfo info{.per_thread = ToAddress(stream) == kPerThreadStream};
  FOREBAY_ASSIGN_OR_RETURN(info.capturing, gpu_.IsCapturing(stream));
  if (!info.capturing) {
    FOREBAY_ASSIGN_OR_RETURN(info.id, IdOf(stream));
  }
  return info;
}

// Before HIP 7.1 a stream has no id. Its handle serves, because hipStreamDestroy waits for the
// stream's work before the handle can pass to another.
absl::StatusOr<uint64_t> HipStreams::IdOf(Stream stream) const {
  constexpr uint64_t kSpecial = uint64_t{1} << 63;
  static std::atomic<uint64_t> threads{0};
  thread_local const uint64_t this_thread = ++threads;
  if (IsLegacy(stream)) return kSpecial;
  if (ToAddress(stream) == kPerThreadStream) return kSpecial + this_thread;

  if (runtime_.hipStreamGetDevice.function != nullptr) {
    int owner = 0;
    FOREBAY_RETURN_IF_ERROR(gpu_.Call(runtime_.hipStreamGetDevice, Native(stream), &owner));
    if (owner != gpu_.ordinal()) return StreamIsOfAnotherGpu(stream, gpu_.name());
  }
  if (runtime_.hipStreamGetId.function == nullptr) return ToAddress(stream);
  unsigned long long id = 0;
  FOREBAY_RETURN_IF_ERROR(gpu_.Call(runtime_.hipStreamGetId, Native(stream), &id));
  return id;
}

absl::StatusOr<bool> HipStreams::QueryStream(Stream stream) const {
  FOREBAY_RETURN_IF_ERROR(gpu_.CheckUsable(stream, runtime_.hipStreamQuery.name));
  return gpu_.Ask(Result::kNotReady, runtime_.hipStreamQuery, Native(stream));
}

absl::Status HipStreams::SynchronizeStream(Stream stream) const {
  return gpu_.CallOn(stream, runtime_.hipStreamSynchronize, Native(stream));
}

absl::Status HipStreams::WaitEvent(Stream stream, Event event) {
  FOREBAY_RETURN_IF_ERROR(gpu_.CheckUsable(stream, runtime_.hipStreamWaitEvent.name));
  return UnlessOrphaned(event,
                        [&] {
                          return gpu_.Ask(Result::kSuccess, runtime_.hipStreamWaitEvent,
                                          Native(stream), Native(event), 0U);
                        })
      .status();
}

absl::Status HipStreams::EnqueueCallback(Stream stream, void (*function)(void*),
                                         void* context) const {
  if (runtime_.has_graphs) {
    return gpu_.CallOn(stream, runtime_.hipLaunchHostFunc, Native(stream), function, context);
  }
  auto call = std::make_unique<Farewell>(Farewell{function, context});
  const hipStreamCallback_t run = [](hipStream_t, Result, void* owned) { Farewell::Run(owned); };
  FOREBAY_RETURN_IF_ERROR(
      gpu_.CallOn(stream, runtime_.hipStreamAddCallback, Native(stream), run, call.get(), 0U));
  std::ignore = call.release();
  return absl::OkStatus();
}

absl::StatusOr<Event> HipStreams::CreateEvent() const {
  hipEvent_t event = nullptr;
  FOREBAY_RETURN_IF_ERROR(gpu_.Call(runtime_.hipEventCreateWithFlags, &event, kEventDisableTiming));
  return reinterpret_cast<Event>(event);
}

absl::Status HipStreams::DestroyEvent(Event event) {
  {
    const std::lock_guard lock(mutex_);
    recorded_on_.erase(event);
  }
  return gpu_.Call(runtime_.hipEventDestroy, Native(event));
}

absl::Status HipStreams::RecordEvent(Event event, Stream stream) {
  FOREBAY_RETURN_IF_ERROR(
      gpu_.CallOn(stream, runtime_.hipEventRecord, Native(event), Native(stream)));
  const std::lock_guard lock(mutex_);
  std::shared_ptr<Life>& life = lives_[stream];
  if (life == nullptr) life = std::make_shared<Life>();
  recorded_on_[event] = life;
  return absl::OkStatus();
}

absl::StatusOr<bool> HipStreams::QueryEvent(Event event) {
  return UnlessOrphaned(
      event, [&] { return gpu_.Ask(Result::kNotReady, runtime_.hipEventQuery, Native(event)); });
}

absl::Status HipStreams::SynchronizeEvent(Event event) {
  return UnlessOrphaned(event,
                        [&] {
                          return gpu_.Ask(Result::kSuccess, runtime_.hipEventSynchronize,
                                          Native(event));
                        })
      .status();
}

}  // namespace forebay::hip
