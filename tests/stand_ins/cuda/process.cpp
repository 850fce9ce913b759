// The stand-in's life in a process: the gate that every call passes, and the control interface.
//
// Between them, the entry points refuse a call before cuInit, after shutdown, from a forked child
// or from a host function; a missing or wrong context; dead handles; bad flags and sizes; partial
// mappings; a copy that names mapped memory to which its context has no access; captures that
// merge, or leave a fork unjoined; and unsafe calls during a capture, by the modes of the capture
// and of the thread.
//
// It differs from a real driver in that it refuses external events, does not order the legacy
// stream with blocking ones, and gives a graph's allocation its memory from the capture on. A
// context takes no memory. Freed memory takes room for as long as another process maps it.
//
// Without a shared file the GPUs have random UUIDs, so tests that run side by side never meet.

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <condition_variable>
#include <cstdlib>
#include <deque>
#include <mutex>
#include <thread>

#include "absl/cleanup/cleanup.h"
#include "tests/stand_ins/cuda/state.h"

namespace forebay::cuda::stand_in {
namespace {

Settings SettingsFromEnvironment() {
  Settings settings;
  if (const char* version = std::getenv("FOREBAY_STAND_IN_VERSION")) {
    settings.version = std::stoi(version);
  }
  if (const char* devices = std::getenv("FOREBAY_STAND_IN_DEVICES")) {
    settings.devices = std::stoi(devices);
  }
  if (const char* gib = std::getenv("FOREBAY_STAND_IN_GIB")) {
    settings.capacity_bytes = static_cast<uint64_t>(std::stod(gib) * kGiB);
  }
  if (const char* file = std::getenv("FOREBAY_STAND_IN_SHARED")) {
    settings.shared_file = file;
    settings.visible_devices = std::getenv("CUDA_VISIBLE_DEVICES");
  }
  if (const char* peers = std::getenv("FOREBAY_STAND_IN_PEERS")) {
    settings.peer_access = std::stoi(peers) != 0;
  }
  settings.lenient = std::getenv("FOREBAY_STAND_IN_LENIENT") != nullptr;
  settings.rdma_fails = std::getenv("FOREBAY_STAND_IN_RDMA_FAILS") != nullptr;
  settings.slow_destructors = std::getenv("FOREBAY_STAND_IN_SLOW_DESTRUCTORS") != nullptr;
  settings.mapping_fails = std::getenv("FOREBAY_STAND_IN_MAPPING_FAILS") != nullptr;
  settings.host_pages_fail = std::getenv("FOREBAY_STAND_IN_HOST_PAGES_FAIL") != nullptr;
  if (const char* gib = std::getenv("FOREBAY_STAND_IN_ADDRESS_SPACE")) {
    settings.address_space = std::stoull(gib) * kGiB;
  }
  if (const char* gib = std::getenv("FOREBAY_STAND_IN_PAGE_CACHE")) {
    settings.page_cache = std::stoull(gib) * kGiB;
  }
  return settings;
}

std::atomic<uint64_t>* MakeSharedCounter() {
  void* page =
      mmap(nullptr, sizeof(uint64_t), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  if (page == MAP_FAILED) std::abort();
  return new (page) std::atomic<uint64_t>(0);
}

struct Process {
  std::mutex mutex;
  std::unique_ptr<State> state = std::make_unique<State>(SettingsFromEnvironment());
  std::function<Result(std::string_view)> interceptor;
  std::atomic<pid_t> initialized_in{0};
  std::atomic<uint64_t>* child_calls = MakeSharedCounter();
  std::once_flag at_exit;
  std::once_flag host_function_thread;
  std::condition_variable host_function_queued;
  std::deque<HostFunction> destructors;

  bool IsForkedChild() const { return initialized_in != 0 && initialized_in != getpid(); }
};

// Never destroyed: calls arrive from static destructors.
Process& TheProcess() {
  static auto* process = new Process;
  return *process;
}

int FirstVersionWith(std::string_view call) {
#define FOREBAY_VERSION_OF(name, suffix, since, parameters) {#name #suffix, since},
  static const auto* versions =
      new std::map<std::string_view, int>{FOREBAY_STAND_IN_CALLS(FOREBAY_VERSION_OF)};
#undef FOREBAY_VERSION_OF
  return versions->at(call);
}

class Locked {
 public:
  Locked() { ThisThread().holds_lock = true; }
  Locked(const Locked&) = delete;
  Locked& operator=(const Locked&) = delete;
  ~Locked() { ThisThread().holds_lock = false; }

  State* operator->() const { return process_.state.get(); }
  State& operator*() const { return *process_.state; }

 private:
  Process& process_ = TheProcess();
  std::lock_guard<std::mutex> lock_{process_.mutex};
};

void Pause() { std::this_thread::sleep_for(std::chrono::microseconds(100)); }

bool HasUnattendedWork(const Process& process) {
  const State& state = *process.state;
  if (state.shut_down) return false;
  return !state.host_functions.empty() || !state.departing.empty() ||
         !process.destructors.empty() ||
         std::ranges::any_of(state.gpus, [](const auto& gpu) { return gpu->shared_records > 0; });
}

[[noreturn]] void RunHostFunctions() {
  Process& process = TheProcess();
  ThisThread().runs_host_functions = true;
  std::unique_lock lock(process.mutex);
  const auto unlocked = [&](CUhostFn function, void* context) {
    ThisThread().holds_lock = false;
    lock.unlock();
    function(context);
    lock.lock();
  };
  while (true) {
    process.host_function_queued.wait(lock, [&] { return HasUnattendedWork(process); });
    ThisThread().holds_lock = true;
    State& state = *process.state;
    state.RunDueWork();
    std::erase_if(state.departing, std::mem_fn(&std::weak_ptr<void>::expired));
    const auto next = std::ranges::find(state.host_functions, true, &HostFunction::due);
    if (!process.destructors.empty()) {
      const HostFunction destructor = process.destructors.front();
      process.destructors.pop_front();
      const auto dawdle = [](void*) { std::this_thread::sleep_for(std::chrono::milliseconds(5)); };
      if (state.settings.slow_destructors) unlocked(dawdle, nullptr);
      unlocked(destructor.function, destructor.context);
    } else if (next != state.host_functions.end()) {
      if (next->before_it) next->before_it();
      unlocked(next->function, next->context);
      next->gate->Open();
      state.host_functions.erase(next);
    } else {
      unlocked([](void*) { Pause(); }, nullptr);
    }
  }
}

Result RunLocked(const char* call, const std::function<void(State&)>& body, bool needs_init) {
  const Locked state;
  if (state->shut_down) return Result::kDeinitialized;
  const absl::Cleanup settle = [&] { TellOtherProcesses(*state); };
  try {
    Require(!ThisThread().runs_host_functions, kNotPermitted, "called from a host function");
    Require(state->settings.version >= FirstVersionWith(call), kNotSupported,
            "a driver of this version does not have the call");
    Require(state->machine != nullptr || !needs_init, kNotInitialized,
            "cuInit has not been called");
    state->Advance(1);
    body(*state);
    return Result::kSuccess;
  } catch (const Failure& failure) {
    if (!failure.reason.empty()) state->refusals.push_back(call + (": " + failure.reason));
    return failure.result;
  }
}

}  // namespace

Result Enter(const char* call, const std::function<void(State&)>& body, bool needs_init) {
  Process& process = TheProcess();
  if (process.IsForkedChild()) {
    ++*process.child_calls;
    return kNotInitialized;
  }
  if (ThisThread().holds_lock) {
    process.state->refusals.push_back(std::string(call) + ": called from a graph's host function");
    return kNotPermitted;
  }
  if (process.interceptor) {
    if (const Result result = process.interceptor(call); result != Result::kSuccess) return result;
  }
  while (true) {
    try {
      return RunLocked(call, body, needs_init);
    } catch (const TryAgain&) {
      Pause();
    }
  }
}

void NoteInitialized() {
  Process& process = TheProcess();
  process.initialized_in = getpid();
  std::call_once(process.at_exit, [] { std::atexit(ShutDown); });
}

void WakeHostFunctionThread() {
  Process& process = TheProcess();
  std::call_once(process.host_function_thread, [] { std::thread(RunHostFunctions).detach(); });
  process.host_function_queued.notify_one();
}

void QueueDestructor(CUhostFn function, void* context) {
  TheProcess().destructors.push_back({function, context});
  WakeHostFunctionThread();
}

void Reset(const Settings& settings) {
  const Locked state;
  TheProcess().state = std::make_unique<State>(settings);
  TheProcess().interceptor = nullptr;
  TheProcess().destructors.clear();
  ThisThread().depth = 0;
  ThisThread().capture_mode = CaptureMode::kGlobal;
}

void ShutDown() {
  if (TheProcess().IsForkedChild()) return;  // the lock may have been held at the fork
  const Locked state;
  state->shut_down = true;
  WriteReport(*state);
}

void SetStalled(int device, CUstream stream, bool stalled) {
  const Locked state;
  Gpu& gpu = state->FindGpu(device);
  Check(gpu.sim->SetStalled(state->FindStream(gpu, stream).sim, stalled));
}

void SetInterceptor(std::function<Result(std::string_view)> interceptor) {
  TheProcess().interceptor = std::move(interceptor);
}

std::vector<std::string> TakeRefusals() {
  const Locked state;
  for (const auto& gpu : state->gpus) state->CollectViolations(*gpu);
  return std::exchange(state->refusals, {});
}

const char* forebay_stand_in_take_refusals() {
  static auto* lines = new std::string;
  lines->clear();
  for (const std::string& refusal : TakeRefusals()) *lines += refusal + '\n';
  return lines->c_str();
}

void Refuse(const char* call, const char* reason) {
  Locked()->refusals.push_back(absl::StrFormat("%s: %s", call, reason));
}

CachePreference CachePreferenceOf(CUfunction function) {
  return Locked()->cache_preferences[function];
}

forebay_sim_counters CountersOf(int device) { return Locked()->FindGpu(device).sim->counters(); }

int DriverVersion() { return Locked()->settings.version; }

uint64_t CallsFromForkedChildren() { return *TheProcess().child_calls; }

AllocationProperties LatestHandleProperties() { return Locked()->latest_handle_properties; }

}  // namespace forebay::cuda::stand_in
