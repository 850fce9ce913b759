// The stand-in's state, and the rules that its entry points share.
#pragma once

#include <functional>
#include <list>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "device/sim/sim_device.h"
#include "tests/cuda/stand_in/stand_in.h"

namespace forebay::cuda::stand_in {

// Thrown to end a call. With no reason it is an ordinary answer, such as "not ready"; with one, the
// caller broke a rule.
struct Failure {
  Result result;
  std::string reason{};
};

inline void Require(bool condition, Result result, const char* reason) {
  if (!condition) throw Failure{result, reason};
}

// The simulated GPU enforces the rules about memory.
void Check(const absl::Status& status);
template <class T>
T Check(absl::StatusOr<T> result) {
  Check(result.status());
  return *std::move(result);
}

// A GPU and its primary context, whose handle is this object's address.
struct Gpu {
  int ordinal = 0;
  int retains = 0;
  std::unique_ptr<SimDevice> sim;
  size_t violations_taken = 0;
  std::map<Address, size_t> allocations;
};

struct StreamState {
  Gpu* gpu = nullptr;
  Stream sim = nullptr;  // null for the legacy stream
  uint64_t id = 0;
  bool blocking = true;
  CaptureStatus capture = CaptureStatus::kNone;
  CaptureMode capture_mode = CaptureMode::kGlobal;
  uint64_t capture_thread = 0;
};

struct EventState {
  Gpu* gpu = nullptr;
  Event sim = nullptr;
  bool captured = false;
};

// Holds back the later work on a stream, until it is opened.
class Gate {
 public:
  explicit Gate(const StreamState& stream);
  void Open() const;
  const Gpu* gpu() const { return gpu_; }

 private:
  Gpu* gpu_;
  Stream stalled_;
};

// A kernel that takes its time.
struct Spin {
  Gate gate;
  uint64_t until = 0;  // a tick
};

struct HostFunction {
  CUhostFn function = nullptr;
  void* context = nullptr;
  bool due = false;
  std::optional<Gate> gate{};
};

// Thrown to let go of the lock and start the call again.
struct TryAgain {};

// One lock covers all of it. Each call moves every GPU's clock by one tick.
class State {
 public:
  static constexpr uint64_t kLag = 16;

  explicit State(const Settings& given) : settings(given) {}

  // Handles and ids are never reused, so a dead handle is always caught.
  uint64_t NextSerial() { return ++serial_; }
  template <class Handle>
  Handle NewHandle() {
    return reinterpret_cast<Handle>(NextSerial() << 8);
  }

  Gpu& FindGpu(CUdevice device);
  Gpu& FindContext(CUcontext context);
  Gpu& Current();
  // Gives the GPU empty memory, and forgets its streams and events.
  void ResetContext(Gpu& gpu);
  // Adds what the simulated GPU's checker has found to the refusals.
  void CollectViolations(Gpu& gpu);

  StreamState& FindStream(Gpu& gpu, CUstream handle);
  StreamState& FindStream(CUstream handle) { return FindStream(Current(), handle); }
  EventState& FindEvent(CUevent handle);

  bool LegacyStreamIsUnusable(const StreamState& stream) const;
  // The stream to queue work on; null if a capture swallows the work.
  StreamState* QueueOn(CUstream handle);
  // Fails the call and invalidates the captures, if any capture `conflicts`.
  void ForbidCaptures(const std::function<bool(const StreamState&)>& conflicts,
                      Result result = kCaptureUnsupported);
  // For the calls that the documentation terms "potentially unsafe".
  void ForbidUnsafeCall();

  void Advance(uint64_t ticks);
  void RunDueWork();
  // Lets other work finish first, then the spinning kernels, then any host functions that keep
  // the awaited work from being `complete`.
  void BeforeHostWait(const std::function<bool()>& complete = [] { return false; });
  uint64_t now() const { return now_; }

  const Settings settings;
  bool initialized = false;
  bool shut_down = false;
  std::vector<std::unique_ptr<Gpu>> gpus;
  std::map<CUstream, StreamState> streams;
  std::map<CUevent, EventState> events;
  std::vector<Spin> spins;
  std::list<HostFunction> host_functions;
  std::set<CUgraph> graphs;
  std::map<CUmodule, std::string> modules;
  AllocationProperties latest_handle_properties;
  std::vector<std::string> refusals;

 private:
  void EndSpins(uint64_t up_to);

  uint64_t serial_ = 0;
  uint64_t now_ = 0;
  // The legacy streams (thread 0) and the per-thread ones, by GPU and thread.
  std::map<std::pair<const Gpu*, uint64_t>, CUstream> default_streams_;
};

// Trivially destructible, so that thread-local destructors can still call the driver.
struct ThreadState {
  uint64_t serial = 0;
  bool runs_host_functions = false;
  size_t depth = 0;
  CUcontext contexts[16] = {};

  CUcontext current() const { return depth == 0 ? nullptr : contexts[depth - 1]; }
};

ThreadState& ThisThread();

// Runs an entry point under the lock, once the rules that bind every call are met.
Result Enter(const char* call, const std::function<void(State&)>& body, bool needs_init = true);

// From now on a forked child is refused, and the driver shuts down at exit.
void NoteInitialized();

// Host functions run one at a time, on a thread that keeps the clock moving while there are any.
void WakeHostFunctionThread();

}  // namespace forebay::cuda::stand_in
