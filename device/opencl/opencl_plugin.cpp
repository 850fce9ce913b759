// A Forebay plug-in for OpenCL devices that have shared virtual memory. docs/plugins.md walks
// through it. A stream is an in-order cl_command_queue, and a block goes to a kernel by
// clSetKernelArgSVMPointer.
//
//   c++ -std=c++20 -O2 -shared -fPIC opencl_plugin.cpp -lOpenCL -o libforebay_opencl.so

#define CL_TARGET_OPENCL_VERSION 200
#include <CL/cl.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <deque>
#include <memory>
#include <mutex>
#include <span>
#include <string>
#include <thread>
#include <vector>

#include "forebay/plugin.hpp"

namespace {

using forebay::plugin::Failure;
using forebay::plugin::Guarded;

void Check(cl_int result, const char* call) {
  if (result == CL_SUCCESS) return;
  throw Failure(FOREBAY_DEVICE_ERROR, call + (" gave OpenCL error " + std::to_string(result)));
}

#define CALL(function, ...) Check(function(__VA_ARGS__), #function)

// ---- Devices ----

// An answer that the device does not have is zero.
template <class Value>
Value InfoOf(cl_device_id device, cl_device_info name) {
  Value value{};
  clGetDeviceInfo(device, name, sizeof value, &value, nullptr);
  return value;
}

std::string TextOf(cl_device_id device, cl_device_info name) {
  size_t size = 0;
  CALL(clGetDeviceInfo, device, name, 0, nullptr, &size);
  std::vector<char> text(size + 1);
  CALL(clGetDeviceInfo, device, name, size, text.data(), nullptr);
  return text.data();
}

template <class Value>
Value InfoOf(cl_command_queue queue, cl_command_queue_info name) {
  Value value{};
  // NOLINTNEXTLINE(bugprone-sizeof-expression): some of the answers are handles
  CALL(clGetCommandQueueInfo, queue, name, sizeof value, static_cast<void*>(&value), nullptr);
  return value;
}

bool HasSvm(cl_device_id device, cl_device_svm_capabilities kind) {
  return (InfoOf<cl_device_svm_capabilities>(device, CL_DEVICE_SVM_CAPABILITIES) & kind) != 0;
}

using SharedQueue = std::shared_ptr<_cl_command_queue>;

// An OpenCL device, in one context.
class Device {
 public:
  // With no context, it makes its own when it first needs one.
  explicit Device(cl_device_id device, cl_context context = nullptr)
      : id(device), context_(context) {}

  const cl_device_id id;  // NOLINT(misc-misplaced-const)
  std::atomic<size_t> allocated{0};

  cl_context context() {
    const std::lock_guard lock(mutex_);
    return context_ != nullptr ? context_ : context_ = NewContext();
  }

  bool IsIn(cl_context context) {
    const std::lock_guard lock(mutex_);
    return context == context_;
  }

  cl_command_queue NewQueue() {
    cl_int result = CL_SUCCESS;
    cl_command_queue queue = clCreateCommandQueueWithProperties(context(), id, nullptr, &result);
    Check(result, "clCreateCommandQueueWithProperties");
    return queue;
  }

  // OpenCL has no call that waits for a whole device, so every queue that is seen is kept.
  cl_command_queue Queue(forebay_stream stream) {
    if (stream == nullptr) {
      std::call_once(default_once_, [this] { default_queue_ = NewQueue(); });
      stream = default_queue_;
    }
    auto* const queue = static_cast<cl_command_queue>(stream);
    const std::lock_guard lock(mutex_);
    if (std::ranges::count(queues_, queue, &SharedQueue::get) == 0) Keep(queue);
    return queue;
  }

  void Synchronize() {
    std::unique_lock lock(mutex_);
    const std::vector<SharedQueue> queues = queues_;
    std::vector<std::shared_ptr<_cl_event>> ends = ends_;
    lock.unlock();
    for (const SharedQueue& queue : queues) CALL(clFinish, queue.get());
    for (const auto& end : ends) Await(end.get());
  }

  static cl_event Mark(cl_command_queue queue) {
    cl_event event = nullptr;
    CALL(clEnqueueMarkerWithWaitList, queue, 0, nullptr, &event);
    clFlush(queue);  // until then the work need not start; a failure shows in the event
    return event;
  }

  static bool IsComplete(cl_event event) {
    cl_int state = CL_QUEUED;
    CALL(clGetEventInfo, event, CL_EVENT_COMMAND_EXECUTION_STATUS, sizeof state, &state, nullptr);
    return state <= CL_COMPLETE;  // below it are the errors, which end the work too
  }

  static void Await(cl_event event) { CALL(clWaitForEvents, 1, &event); }

 private:
  cl_context NewContext() const {
    cl_int result = CL_SUCCESS;
    cl_context context = clCreateContext(nullptr, 1, &id, nullptr, nullptr, &result);
    Check(result, "clCreateContext");
    return context;
  }

  void Keep(cl_command_queue queue) {
    if (InfoOf<cl_context>(queue, CL_QUEUE_CONTEXT) != context_ ||
        InfoOf<cl_device_id>(queue, CL_QUEUE_DEVICE) != id) {
      throw Failure(FOREBAY_INVALID_ARGUMENT,
                    "the queue is of another context or device; see forebay_find_device_of_stream");
    }
    if ((InfoOf<cl_command_queue_properties>(queue, CL_QUEUE_PROPERTIES) &
         CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE) != 0) {
      throw Failure(FOREBAY_INVALID_ARGUMENT, "the queue is out of order");
    }
    DropUnused();
    CALL(clRetainCommandQueue, queue);
    queues_.emplace_back(queue, clReleaseCommandQueue);
  }

  // A queue that only we hold gets no more work, so a last marker can stand for it.
  void DropUnused() {
    std::erase_if(ends_, [](const auto& end) { return IsComplete(end.get()); });
    for (auto queue = queues_.begin(); queue != queues_.end();) {
      if (InfoOf<cl_uint>(queue->get(), CL_QUEUE_REFERENCE_COUNT) > 1) {
        ++queue;
      } else {
        ends_.emplace_back(Mark(queue->get()), clReleaseEvent);
        queue = queues_.erase(queue);
      }
    }
  }

  std::mutex mutex_;
  cl_context context_;
  std::vector<SharedQueue> queues_;
  std::vector<std::shared_ptr<_cl_event>> ends_;
  std::once_flag default_once_;
  cl_command_queue default_queue_ = nullptr;
};

// Never destroyed, because Forebay may free memory as the process exits.
struct Devices {
  std::mutex mutex;
  std::deque<Device> all;  // a deque keeps them in place as it grows
};

Devices& TheDevices() {
  static auto* const devices = new Devices;
  return *devices;
}

Device& DeviceAt(int index) {
  const std::lock_guard lock(TheDevices().mutex);
  return TheDevices().all[index];
}

void Start(int* count) {
  std::array<cl_platform_id, 16> platforms{};
  cl_uint found = 0;
  clGetPlatformIDs(platforms.size(), platforms.data(), &found);  // having none is an error
  if (found == 0) throw Failure(FOREBAY_UNAVAILABLE, "no OpenCL platform is installed");
  for (cl_platform_id platform : platforms) {
    if (platform == nullptr) break;
    std::array<cl_device_id, 64> ids{};
    clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, ids.size(), ids.data(), nullptr);
    for (cl_device_id id : ids) {
      if (id != nullptr && HasSvm(id, CL_DEVICE_SVM_COARSE_GRAIN_BUFFER)) {
        TheDevices().all.emplace_back(id);
      }
    }
  }
  *count = static_cast<int>(TheDevices().all.size());
  if (*count == 0) throw Failure(FOREBAY_UNAVAILABLE, "no OpenCL device has shared virtual memory");
}

void DeviceOfStream(forebay_stream stream, int* index) {
  auto* const queue = static_cast<cl_command_queue>(stream);
  auto* const context = InfoOf<cl_context>(queue, CL_QUEUE_CONTEXT);
  auto* const id = InfoOf<cl_device_id>(queue, CL_QUEUE_DEVICE);
  if (!HasSvm(id, CL_DEVICE_SVM_COARSE_GRAIN_BUFFER)) {
    throw Failure(FOREBAY_UNIMPLEMENTED, "the queue's device has no shared virtual memory");
  }
  auto& [mutex, all] = TheDevices();
  const std::lock_guard lock(mutex);
  const auto known =
      std::ranges::find_if(all, [&](Device& each) { return each.id == id && each.IsIn(context); });
  *index = static_cast<int>(known - all.begin());
  if (known != all.end()) return;
  CALL(clRetainContext, context);
  all.emplace_back(id, context);
}

constexpr cl_uint kAlignment = sizeof(cl_long16);  // the most that clSVMAlloc must accept

void GetTraits(int index, forebay_plugin_traits* traits) {
  cl_device_id id = DeviceAt(index).id;
  traits->min_chunk = kAlignment;
  traits->max_chunk = InfoOf<cl_ulong>(id, CL_DEVICE_MAX_MEM_ALLOC_SIZE);
  // The CPU may touch fine-grained memory with no call to map it.
  if (HasSvm(id, CL_DEVICE_SVM_FINE_GRAIN_BUFFER)) {
    traits->features = FOREBAY_FEATURE_PINNED | FOREBAY_FEATURE_MANAGED;
  }
}

void GetProperties(int index, forebay_properties* properties) {
  cl_device_id id = DeviceAt(index).id;
  const auto set_text = [&](std::span<char> property, cl_device_info name) {
    TextOf(id, name).copy(property.data(), property.size() - 1);
  };
  set_text(properties->name, CL_DEVICE_NAME);
  set_text(properties->driver_version, CL_DRIVER_VERSION);
  set_text(properties->runtime_version, CL_DEVICE_VERSION);
  properties->multiprocessors = InfoOf<cl_uint>(id, CL_DEVICE_MAX_COMPUTE_UNITS);
  properties->threads_per_block = InfoOf<int64_t>(id, CL_DEVICE_MAX_WORK_GROUP_SIZE);
  properties->shared_bytes_per_block = InfoOf<int64_t>(id, CL_DEVICE_LOCAL_MEM_SIZE);
  properties->preferred_vector_width = InfoOf<cl_uint>(id, CL_DEVICE_PREFERRED_VECTOR_WIDTH_FLOAT);
  const auto sizes = InfoOf<std::array<int64_t, 8>>(id, CL_DEVICE_MAX_WORK_ITEM_SIZES);
  std::ranges::copy_n(sizes.begin(), 3, properties->block_limits);
  properties->fp16 = TextOf(id, CL_DEVICE_EXTENSIONS).find("cl_khr_fp16") != std::string::npos;
  properties->shares_host_memory = InfoOf<cl_bool>(id, CL_DEVICE_HOST_UNIFIED_MEMORY);
}

// ---- Memory ----

// OpenCL does not tell how much is free, so this counts only what the plug-in has taken.
void MemoryInfo(int index, size_t* free_bytes, size_t* total_bytes) {
  const Device& device = DeviceAt(index);
  *total_bytes = InfoOf<cl_ulong>(device.id, CL_DEVICE_GLOBAL_MEM_SIZE);
  *free_bytes = *total_bytes - std::min(device.allocated.load(), *total_bytes);
}

void Allocate(int index, forebay_memory_kind kind, size_t bytes, void** pointer) {
  Device& device = DeviceAt(index);
  const cl_svm_mem_flags grain = kind == FOREBAY_DEVICE_MEMORY ? 0 : CL_MEM_SVM_FINE_GRAIN_BUFFER;
  *pointer = clSVMAlloc(device.context(), CL_MEM_READ_WRITE | grain, bytes, kAlignment);
  if (*pointer == nullptr) throw Failure(FOREBAY_OUT_OF_MEMORY, "clSVMAlloc gave null");
  if (kind == FOREBAY_DEVICE_MEMORY) device.allocated += bytes;
}

void Free(int index, forebay_memory_kind kind, void* pointer, size_t bytes) {
  Device& device = DeviceAt(index);
  clSVMFree(device.context(), pointer);
  if (kind == FOREBAY_DEVICE_MEMORY) device.allocated -= bytes;
}

// ---- Streams and events ----

void CreateStream(int index, int /*priority*/, forebay_stream* stream) {
  *stream = DeviceAt(index).NewQueue();
}

// The device's own reference outlasts this one, so the release does not wait.
void DestroyStream(int index, forebay_stream stream) {
  CALL(clReleaseCommandQueue, DeviceAt(index).Queue(stream));
}

// A queue is not deleted while it has work, so its handle cannot pass to another too soon.
void StreamId(int index, forebay_stream stream, uint64_t* id) {
  *id = reinterpret_cast<uintptr_t>(DeviceAt(index).Queue(stream));
}

// OpenCL's own callbacks must not block, and hold no work back. So a thread waits for the earlier
// work, and the later work waits for an event that the thread completes.
void Enqueue(int index, forebay_stream stream, void (*function)(void*), void* context) {
  Device& device = DeviceAt(index);
  cl_command_queue queue = device.Queue(stream);
  cl_int result = CL_SUCCESS;
  cl_event done = clCreateUserEvent(device.context(), &result);
  Check(result, "clCreateUserEvent");
  const std::shared_ptr<_cl_event> finish(done, [](cl_event event) {
    clSetUserEventStatus(event, CL_COMPLETE);
    clReleaseEvent(event);
  });
  static std::mutex in_turn;  // or two threads' functions could come between the same two marks
  const std::lock_guard lock(in_turn);
  const std::shared_ptr<_cl_event> earlier(Device::Mark(queue), clReleaseEvent);
  CALL(clEnqueueBarrierWithWaitList, queue, 1, &done, nullptr);
  std::thread([=, finish = finish] {
    cl_event event = earlier.get();
    clWaitForEvents(1, &event);
    function(context);
  }).detach();
}

void Synchronize(int index) { DeviceAt(index).Synchronize(); }

void RecordEvent(int index, forebay_stream stream, void** event) {
  *event = Device::Mark(DeviceAt(index).Queue(stream));
}

void ReleaseEvent(int /*index*/, void* event) { clReleaseEvent(static_cast<cl_event>(event)); }

void QueryEvent(int /*index*/, void* event, int* complete) {
  *complete = Device::IsComplete(static_cast<cl_event>(event)) ? 1 : 0;
}

void SynchronizeEvent(int /*index*/, void* event) { Device::Await(static_cast<cl_event>(event)); }

void WaitEvent(int index, forebay_stream stream, void* event) {
  auto* const awaited = static_cast<cl_event>(event);
  CALL(clEnqueueBarrierWithWaitList, DeviceAt(index).Queue(stream), 1, &awaited, nullptr);
}

// ---- Copies ----

void Copy(int index, forebay_plugin_direction /*direction*/, void* to, const void* from,
          size_t bytes, forebay_stream stream) {
  CALL(clEnqueueSVMMemcpy, DeviceAt(index).Queue(stream), CL_FALSE, to, from, bytes, 0, nullptr,
       nullptr);
}

void Fill(int index, void* to, uint8_t value, size_t bytes, forebay_stream stream) {
  CALL(clEnqueueSVMMemFill, DeviceAt(index).Queue(stream), to, &value, 1, bytes, 0, nullptr,
       nullptr);
}

// OpenCL cannot say whether a queue is idle, and has no settings for on-chip memory.
constexpr forebay_plugin kPlugin = {
    .abi_version = FOREBAY_PLUGIN_ABI,
    .name = "opencl",
    .allocate = Guarded<Allocate>,
    .free = Guarded<Free>,
    .memory_info = Guarded<MemoryInfo>,
    .last_error = forebay::plugin::LastError,
    .start = Guarded<Start>,
    .get_traits = Guarded<GetTraits>,
    .get_properties = Guarded<GetProperties>,
    .create_stream = Guarded<CreateStream>,
    .destroy_stream = Guarded<DestroyStream>,
    .stream_id = Guarded<StreamId>,
    .enqueue = Guarded<Enqueue>,
    .synchronize = Guarded<Synchronize>,
    .record_event = Guarded<RecordEvent>,
    .release_event = ReleaseEvent,
    .query_event = Guarded<QueryEvent>,
    .synchronize_event = Guarded<SynchronizeEvent>,
    .wait_event = Guarded<WaitEvent>,
    .query_stream = nullptr,
    .copy = Guarded<Copy>,
    .fill = Guarded<Fill>,
    .device_of_stream = Guarded<DeviceOfStream>,
    .set_bank_size = nullptr,
    .set_cache_preference = nullptr,
};

}  // namespace

const forebay_plugin* forebay_plugin_entry() { return &kPlugin; }
