// The SYCL back end, for DPC++'s runtime. A stream is a pointer to an in-order sycl::queue, and
// device, pinned and managed memory are USM's device, host and shared kinds.
//
//   c++ -std=c++20 -O2 -shared -fPIC sycl_module.cpp -lsycl -o libforebay_sycl.so

#define SYCL_DISABLE_FSYCL_SYCLHPP_WARNING  // there are no kernels here
#include <dlfcn.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <deque>
#include <mutex>
#include <optional>
#include <semaphore>
#include <span>
#include <string>
#include <sycl/sycl.hpp>
#include <unordered_map>
#include <vector>

#include "forebay/plugin.hpp"

namespace {

using forebay::plugin::Failure;
using forebay::plugin::Guarded;
namespace info = sycl::info::device;

constexpr size_t kAlignment = 128;  // that of the widest vector, which every USM device accepts

bool IsComplete(const sycl::event& event) {
  return event.get_info<sycl::info::event::command_execution_status>() ==
         sycl::info::event_command_status::complete;
}

// An event behind the queue's work. Taking a barrier from a handler makes it a command of its own,
// where the queue's shortcut may hand back an earlier event.
sycl::event Mark(sycl::queue& queue) {
  return queue.submit([](sycl::handler& handler) { handler.ext_oneapi_barrier(); });
}

// A SYCL device, in one context.
class Device {
 public:
  // With no context it takes the one that a queue gets by default, when it first needs it.
  explicit Device(sycl::device device, std::optional<sycl::context> context = {})
      : device_(std::move(device)), context_(std::move(context)) {}

  const sycl::device& device() const { return device_; }
  std::atomic<size_t>& allocated() { return allocated_; }

  sycl::queue& DefaultQueue() {
    std::call_once(default_once_, [this] {
      const sycl::property_list in_order{sycl::property::queue::in_order()};
      default_queue_ =
          context_ ? sycl::queue(*context_, device_, in_order) : sycl::queue(device_, in_order);
    });
    return *default_queue_;
  }

  bool Owns(const sycl::queue& queue) {
    return queue.get_device() == device_ && queue.get_context() == DefaultQueue().get_context();
  }

  // SYCL has no call that waits for a whole device, so every queue that is seen is kept.
  sycl::queue& Queue(forebay_stream stream, uint64_t* id = nullptr) {
    sycl::queue& queue = stream != nullptr ? *static_cast<sycl::queue*>(stream) : DefaultQueue();
    const std::lock_guard lock(mutex_);
    auto known = ids_.find(queue);
    if (known == ids_.end()) known = Keep(queue);
    if (id != nullptr) *id = known->second;
    return queue;
  }

  void Synchronize() {
    std::unique_lock lock(mutex_);
    const Ids ids = ids_;
    lock.unlock();
    for (const auto& [queue, id] : ids) sycl::queue(queue).wait();
  }

 private:
  using Ids = std::unordered_map<sycl::queue, uint64_t>;

  Ids::iterator Keep(const sycl::queue& queue) {
    if (!Owns(queue)) {
      throw Failure(FOREBAY_INVALID_ARGUMENT,
                    "the queue is of another context or device; see forebay_find_device_of_stream");
    }
    if (!queue.is_in_order()) throw Failure(FOREBAY_INVALID_ARGUMENT, "the queue is out of order");
    // A queue that only we hold gets no more work. SYCL has no public count of a queue's copies.
    std::erase_if(ids_, [](const auto& kept) {
      const auto& shared = sycl::detail::getSyclObjImpl(kept.first);
      return shared.use_count() == 1 && kept.first.ext_oneapi_empty();
    });
    return ids_.emplace(queue, ++last_id_).first;
  }

  const sycl::device device_;
  const std::optional<sycl::context> context_;
  std::atomic<size_t> allocated_{0};
  std::once_flag default_once_;
  std::optional<sycl::queue> default_queue_;
  std::mutex mutex_;
  Ids ids_;
  uint64_t last_id_ = 0;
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

// ---- Devices ----

void Start(int* count) {
  std::vector<sycl::device> devices = sycl::device::get_devices();
  std::erase_if(devices,
                [](auto& each) { return !each.has(sycl::aspect::usm_device_allocations); });
  if (devices.empty())
    throw Failure(
        FOREBAY_UNAVAILABLE,
        "the SYCL runtime sees no device with USM; is its lib folder in LD_LIBRARY_PATH?");
  std::ranges::stable_partition(devices, &sycl::device::is_gpu);
  for (const sycl::device& device : devices) TheDevices().all.emplace_back(device);
  *count = static_cast<int>(devices.size());
}

void DeviceOfStream(forebay_stream stream, int* index) {
  const auto& queue = *static_cast<sycl::queue*>(stream);
  if (!queue.get_device().has(sycl::aspect::usm_device_allocations)) {
    throw Failure(FOREBAY_UNIMPLEMENTED, "the queue's device has no USM");
  }
  auto& [mutex, all] = TheDevices();
  const std::lock_guard lock(mutex);
  const auto known = std::ranges::find_if(all, [&](Device& each) { return each.Owns(queue); });
  *index = static_cast<int>(known - all.begin());
  if (known == all.end()) all.emplace_back(queue.get_device(), queue.get_context());
}

void GetTraits(int index, forebay_plugin_traits* traits) {
  const sycl::device& device = DeviceAt(index).device();
  traits->min_chunk = kAlignment;
  traits->max_chunk = device.get_info<info::max_mem_alloc_size>();
  if (device.has(sycl::aspect::usm_host_allocations)) traits->features |= FOREBAY_FEATURE_PINNED;
  if (device.has(sycl::aspect::usm_shared_allocations)) traits->features |= FOREBAY_FEATURE_MANAGED;
}

bool HasOneDnn() {
  void* library = dlopen("libdnnl.so.3", RTLD_LAZY | RTLD_LOCAL);
  if (library != nullptr) dlclose(library);
  return library != nullptr;
}

void GetProperties(int index, forebay_properties* properties) {
  const sycl::device& device = DeviceAt(index).device();
  const auto set_text = [](std::span<char> property, const std::string& text) {
    text.copy(property.data(), property.size() - 1);
  };
  const auto number = [](size_t value) { return static_cast<int64_t>(value); };
  set_text(properties->name, device.get_info<info::name>());
  set_text(properties->driver_version, device.get_info<info::driver_version>());
  set_text(properties->runtime_version,
           std::to_string(__LIBSYCL_MAJOR_VERSION) + "." + std::to_string(__LIBSYCL_MINOR_VERSION));
  properties->multiprocessors = device.get_info<info::max_compute_units>();
  properties->threads_per_block = number(device.get_info<info::max_work_group_size>());
  properties->shared_bytes_per_block = number(device.get_info<info::local_mem_size>());
  properties->preferred_vector_width = device.get_info<info::preferred_vector_width_float>();
  // In SYCL the last dimension is the one that varies fastest.
  const auto sizes = device.get_info<info::max_work_item_sizes<3>>();
  for (int axis = 0; axis < 3; ++axis) properties->block_limits[axis] = number(sizes[2 - axis]);
  // With a choice of sub-group sizes, each kernel has its own.
  const std::vector<size_t> widths = device.get_info<info::sub_group_sizes>();
  if (widths.size() == 1) properties->warp_size = number(widths[0]);
  properties->fp16 = device.has(sycl::aspect::fp16);
  properties->dnn_library = HasOneDnn();
  if (device.is_cpu()) properties->shares_host_memory = 1;
}

// ---- Memory ----

// Where the driver does not tell how much is free, this counts only what Forebay has taken.
void MemoryInfo(int index, size_t* free_bytes, size_t* total_bytes) {
  Device& owner = DeviceAt(index);
  const sycl::device& device = owner.device();
  *total_bytes = device.get_info<info::global_mem_size>();
  *free_bytes = *total_bytes - std::min(owner.allocated().load(), *total_bytes);
  if (device.has(sycl::aspect::ext_intel_free_memory)) {
    *free_bytes = std::min<size_t>(*free_bytes,
                                   device.get_info<sycl::ext::intel::info::device::free_memory>());
  }
}

void Allocate(int index, forebay_memory_kind kind, size_t bytes, void** pointer) {
  constexpr std::array kKinds = {sycl::usm::alloc::device, sycl::usm::alloc::host,
                                 sycl::usm::alloc::shared};
  Device& device = DeviceAt(index);
  *pointer = sycl::aligned_alloc(kAlignment, bytes, device.DefaultQueue(), kKinds[kind]);
  if (*pointer == nullptr) throw Failure(FOREBAY_OUT_OF_MEMORY, "sycl::aligned_alloc gave null");
  if (kind == FOREBAY_DEVICE_MEMORY) device.allocated() += bytes;
}

void Free(int index, forebay_memory_kind kind, void* pointer, size_t bytes) {
  Device& device = DeviceAt(index);
  sycl::free(pointer, device.DefaultQueue());
  if (kind == FOREBAY_DEVICE_MEMORY) device.allocated() -= bytes;
}

void Copy(int index, forebay_plugin_direction /*direction*/, void* to, const void* from,
          size_t bytes, forebay_stream stream) {
  DeviceAt(index).Queue(stream).memcpy(to, from, bytes);
}

void Fill(int index, void* to, uint8_t value, size_t bytes, forebay_stream stream) {
  DeviceAt(index).Queue(stream).memset(to, value, bytes);
}

// ---- Streams and events ----

void CreateStream(int index, int /*priority*/, forebay_stream* stream) {
  const sycl::queue& model = DeviceAt(index).DefaultQueue();
  *stream =
      new sycl::queue(model.get_context(), model.get_device(), sycl::property::queue::in_order());
}

// The device's own copy outlasts this one, until the work is complete.
void DestroyStream(int index, forebay_stream stream) { delete &DeviceAt(index).Queue(stream); }

void StreamId(int index, forebay_stream stream, uint64_t* id) { DeviceAt(index).Queue(stream, id); }

void QueryStream(int index, forebay_stream stream, int* idle) {
  *idle = DeviceAt(index).Queue(stream).ext_oneapi_empty() ? 1 : 0;
}

// DPC++ walks all the commands that wait behind host tasks at each submission, and with hundreds it
// all but stops. So a backlog gets a moment to clear; only a moment, since a task may await the
// caller.
void Enqueue(int index, forebay_stream stream, void (*function)(void*), void* context) {
  static std::counting_semaphore<> room(8);
  const bool took_room = room.try_acquire_for(std::chrono::milliseconds(20));
  DeviceAt(index).Queue(stream).submit([&](sycl::handler& handler) {
    handler.host_task([=] {
      function(context);
      if (took_room) room.release();
    });
  });
}

void Synchronize(int index) { DeviceAt(index).Synchronize(); }

sycl::event& EventAt(void* event) { return *static_cast<sycl::event*>(event); }

void RecordEvent(int index, forebay_stream stream, void** event) {
  *event = new sycl::event(Mark(DeviceAt(index).Queue(stream)));
}

void ReleaseEvent(int /*index*/, void* event) { delete &EventAt(event); }

void QueryEvent(int /*index*/, void* event, int* complete) {
  *complete = IsComplete(EventAt(event)) ? 1 : 0;
}

void SynchronizeEvent(int /*index*/, void* event) { EventAt(event).wait(); }

void WaitEvent(int index, forebay_stream stream, void* event) {
  DeviceAt(index).Queue(stream).submit([&](sycl::handler& handler) {
    handler.depends_on(EventAt(event));
    handler.ext_oneapi_barrier({EventAt(event)});
  });
}

constexpr forebay_plugin kPlugin = {
    .abi_version = FOREBAY_PLUGIN_ABI,
    .name = "sycl",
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
    .query_stream = Guarded<QueryStream>,
    .copy = Guarded<Copy>,
    .fill = Guarded<Fill>,
    .device_of_stream = Guarded<DeviceOfStream>,
    .set_bank_size = nullptr,
    .set_cache_preference = nullptr,
};

}  // namespace

const forebay_plugin* forebay_plugin_entry() { return &kPlugin; }
