// Older runtimes tell less about a stream. Before 7.1 its handle serves as its id, so the option
// check_streams cannot notice a handle that is reused. 5.2 lacks hipStreamGetDevice, so there a
// stream of another GPU is not refused.
#include "device/hip/hip_streams.h"

#include <atomic>

namespace forebay::hip {

absl::StatusOr<Stream> HipStreams::CreateStream(int priority) const {
  hipStream_t stream = nullptr;
  FOREBAY_RETURN_IF_ERROR(
      gpu_.Call(runtime_.hipStreamCreateWithPriority, &stream, kStreamNonBlocking, priority));
  return Stream{stream};
}

absl::Status HipStreams::DestroyStream(Stream stream) {
  // Waiting first keeps the lock from being held for as long as the stream has work.
  SynchronizeStream(stream).IgnoreError();
  const auto lock = events_.HoldOffWaits();
  return gpu_.Call(runtime_.hipStreamDestroy, Native(stream));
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

}  // namespace forebay::hip
