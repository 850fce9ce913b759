// Entry points for streams, events and capture.

#include "tests/cuda/stand_in/state.h"

namespace forebay::cuda {

using stand_in::Check;
using stand_in::Enter;
using stand_in::EventState;
using stand_in::Failure;
using stand_in::Gpu;
using stand_in::Require;
using stand_in::State;
using stand_in::StreamState;
using stand_in::ThisThread;

namespace {

constexpr unsigned kEventFlags = 0x7;
constexpr unsigned kEventInterprocess = 0x4;

StreamState& NotCapturing(State& state, CUstream handle) {
  StreamState& stream = state.FindStream(handle);
  state.ForbidCaptures([&](const StreamState& other) { return &other == &stream; });
  return stream;
}

// A stream or event that the host may query or wait for.
StreamState& Observable(State& state, CUstream handle) {
  state.ForbidUnsafeCall();
  NotCapturing(state, handle);
  return *state.QueueOn(handle);
}

EventState& Observable(State& state, CUevent handle) {
  EventState& event = state.FindEvent(handle);
  state.ForbidUnsafeCall();
  Require(!event.captured, kCapturedEvent, "the event was last recorded during a capture");
  return event;
}

void AnswerQuery(bool complete) {
  if (!complete) throw Failure{Result::kNotReady};
}

}  // namespace

Result cuStreamCreateWithPriority(CUstream* handle, unsigned flags, int priority) {
  return Enter(__func__, [&](State& state) {
    Gpu& gpu = state.Current();
    Require(flags <= kStreamNonBlocking, kInvalidValue, "unknown flags");
    *handle = state.NewHandle<CUstream>();
    state.streams[*handle] = {.gpu = &gpu,
                              .sim = Check(gpu.sim->CreateStream(priority)),
                              .id = state.NextSerial(),
                              .blocking = flags != kStreamNonBlocking};
  });
}

Result cuStreamDestroy_v2(CUstream handle) {
  return Enter(__func__, [&](State& state) {
    Require(ToAddress(handle) > kPerThreadStream, kInvalidHandle, "that is a default stream");
    const StreamState& stream = NotCapturing(state, handle);
    Check(stream.gpu->sim->DestroyStream(stream.sim));
    state.streams.erase(handle);
  });
}

Result cuStreamGetId(CUstream handle, unsigned long long* id) {
  return Enter(__func__, [&](State& state) { *id = NotCapturing(state, handle).id; });
}

Result cuStreamQuery(CUstream handle) {
  return Enter(__func__, [&](State& state) {
    const StreamState& stream = Observable(state, handle);
    AnswerQuery(Check(stream.gpu->sim->QueryStream(stream.sim)));
  });
}

Result cuStreamSynchronize(CUstream handle) {
  return Enter(__func__, [&](State& state) {
    const StreamState& stream = Observable(state, handle);
    state.BeforeHostWait([&] { return Check(stream.gpu->sim->QueryStream(stream.sim)); });
    Check(stream.gpu->sim->SynchronizeStream(stream.sim));
  });
}

Result cuStreamWaitEvent(CUstream handle, CUevent event_handle, unsigned flags) {
  return Enter(__func__, [&](State& state) {
    Require(flags == 0, kInvalidValue, "flags must be 0 outside a capture");
    const EventState& event = state.FindEvent(event_handle);
    Require(!event.captured, kNotSupported, "joining a capture is not modelled");
    const StreamState& stream = state.FindStream(handle);
    state.ForbidCaptures([&](const StreamState& other) { return &other == &stream; },
                         kCaptureIsolation);
    Check(stream.gpu->sim->WaitEvent(state.QueueOn(handle)->sim, event.sim));
  });
}

Result cuLaunchHostFunc(CUstream handle, CUhostFn function, void* context) {
  return Enter(__func__, [&](State& state) {
    Require(function != nullptr, kInvalidValue, "the function is null");
    if (const StreamState* stream = state.QueueOn(handle)) {
      state.host_functions.push_back({function, context});
      stand_in::HostFunction& queued = state.host_functions.back();
      const auto set = [](void* flag) { *static_cast<bool*>(flag) = true; };
      Check(stream->gpu->sim->EnqueueCallback(stream->sim, set, &queued.due));
      queued.gate.emplace(*stream);
      stand_in::WakeHostFunctionThread();
    }
  });
}

Result cuEventCreate(CUevent* handle, unsigned flags) {
  return Enter(__func__, [&](State& state) {
    Gpu& gpu = state.Current();
    Require(flags <= kEventFlags, kInvalidValue, "unknown flags");
    Require((flags & kEventInterprocess) == 0 || (flags & kEventDisableTiming) != 0, kInvalidValue,
            "an interprocess event cannot have timing");
    *handle = state.NewHandle<CUevent>();
    state.events[*handle] = {.gpu = &gpu, .sim = Check(gpu.sim->CreateEvent())};
  });
}

Result cuEventDestroy_v2(CUevent handle) {
  return Enter(__func__, [&](State& state) {
    const EventState& event = state.FindEvent(handle);
    Check(event.gpu->sim->DestroyEvent(event.sim));
    state.events.erase(handle);
  });
}

Result cuEventRecord(CUevent handle, CUstream stream_handle) {
  return Enter(__func__, [&](State& state) {
    EventState& event = state.FindEvent(handle);
    const StreamState* stream = state.QueueOn(stream_handle);
    event.captured = stream == nullptr;
    if (stream != nullptr) Check(event.gpu->sim->RecordEvent(event.sim, stream->sim));
  });
}

Result cuEventQuery(CUevent handle) {
  return Enter(__func__, [&](State& state) {
    const EventState& event = Observable(state, handle);
    AnswerQuery(Check(event.gpu->sim->QueryEvent(event.sim)));
  });
}

Result cuEventSynchronize(CUevent handle) {
  return Enter(__func__, [&](State& state) {
    const EventState& event = Observable(state, handle);
    state.BeforeHostWait([&] { return Check(event.gpu->sim->QueryEvent(event.sim)); });
    Check(event.gpu->sim->SynchronizeEvent(event.sim));
  });
}

Result cuStreamIsCapturing(CUstream handle, CaptureStatus* status) {
  return Enter(__func__, [&](State& state) {
    const StreamState& stream = state.FindStream(handle);
    if (state.LegacyStreamIsUnusable(stream)) throw Failure{Result::kStreamCaptureImplicit};
    *status = stream.capture;
  });
}

Result cuStreamBeginCapture_v2(CUstream handle, CaptureMode mode) {
  return Enter(__func__, [&](State& state) {
    StreamState& stream = state.FindStream(handle);
    Require(mode <= CaptureMode::kRelaxed, kInvalidValue, "unknown mode");
    Require(stream.sim != nullptr, kCaptureUnsupported, "the legacy stream cannot be captured");
    Require(stream.capture == CaptureStatus::kNone, kIllegalState, "it is capturing already");
    stream.capture = CaptureStatus::kActive;
    stream.capture_mode = mode;
    stream.capture_thread = ThisThread().serial;
  });
}

Result cuStreamEndCapture(CUstream handle, CUgraph* graph) {
  return Enter(__func__, [&](State& state) {
    StreamState& stream = state.FindStream(handle);
    *graph = nullptr;
    Require(stream.capture != CaptureStatus::kNone, kIllegalState, "it is not capturing");
    Require(stream.capture_mode == CaptureMode::kRelaxed ||
                stream.capture_thread == ThisThread().serial,
            kCaptureWrongThread, "another thread began the capture");
    if (std::exchange(stream.capture, CaptureStatus::kNone) == CaptureStatus::kInvalidated) {
      throw Failure{kCaptureInvalidated};
    }
    *graph = state.NewHandle<CUgraph>();
    state.graphs.insert(*graph);
  });
}

Result cuGraphDestroy(CUgraph graph) {
  return Enter(__func__, [&](State& state) {
    Require(state.graphs.erase(graph) == 1, kInvalidValue, "the graph is dead, or never existed");
  });
}

}  // namespace forebay::cuda
