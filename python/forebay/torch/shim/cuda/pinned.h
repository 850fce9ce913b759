// PyTorch's allocator of pinned memory, over Forebay's pinned pools.
#pragma once

#include <ATen/core/CachingHostAllocator.h>

#include <array>
#include <atomic>
#include <bit>
#include <mutex>

#include "gpus.h"

namespace forebay::shim {

// Pinned memory for a capture or a HostMemPool stays with PyTorch's allocator. This is a template
// so that each member is compiled only if this release's base class has it.
template <class Base>
class WithPyTorchsPools : public Base {
 public:
  explicit WithPyTorchsPools(Base& original) : original_(original) {}

  void begin_allocate_to_pool(MempoolId_t id, std::function<bool(c10::Stream)> filter) {
    original_.begin_allocate_to_pool(id, std::move(filter));
    ++routes_;
  }
  void end_allocate_to_pool(MempoolId_t id) {
    original_.end_allocate_to_pool(id);
    --routes_;
  }
  void begin_allocate_current_thread_to_pool(MempoolId_t id) {
    original_.begin_allocate_current_thread_to_pool(id);
    ++routes_;
  }
  void end_allocate_current_thread_to_pool(MempoolId_t id) {
    original_.end_allocate_current_thread_to_pool(id);
    --routes_;
  }
  void create_pool(MempoolId_t id) { original_.create_pool(id); }
  bool retain_pool(MempoolId_t id) { return original_.retain_pool(id); }
  void release_pool(MempoolId_t id) { original_.release_pool(id); }
  int get_pool_use_count(MempoolId_t id) { return original_.get_pool_use_count(id); }
  bool is_host_mem_pool(MempoolId_t id) { return original_.is_host_mem_pool(id); }

 protected:
  Base& original_;
  std::atomic<int> routes_{0};
};

class PinnedAllocator final : public WithPyTorchsPools<at::HostAllocator> {
 public:
  PinnedAllocator(Gpus& gpus, at::HostAllocator& original)
      : WithPyTorchsPools(original), gpus_(gpus) {
    instance_ = this;
  }

  c10::DataPtr allocate(size_t requested) override {
    if (routes_ > 0) return original_.allocate(requested);
    if (requested == 0) return {nullptr, nullptr, &Delete, c10::kCPU};
    // Any context will do, and a new one would cost its GPU hundreds of MiB.
    const DeviceIndex device =
        c10::cuda::getDeviceIndexWithPrimaryContext().value_or(c10::cuda::current_device());
    auto [pool, stream] = SourceOn(device);
    const size_t bytes = Rounded(requested);
    void* block = nullptr;
    const forebay_status status = forebay_allocate(pool, bytes, stream, &block);
    TORCH_CHECK_WITH(OutOfMemoryError, !IsOutOfMemory(status),
                     "Out of pinned memory. Forebay: ", forebay_last_error());
    Check(status);
    {
      const std::lock_guard lock(mutex_);
      blocks_[block] = {device, bytes};
      requests_.increase(1);
      active_bytes_.increase(bytes);
    }
    c10::DataPtr owner(block, block, &Delete, c10::kCPU);
    DropOutgrownChunks(pool);
    return owner;
  }

  void copy_data(void* to, const void* from, size_t bytes) const override {
    default_copy_data(to, from, bytes);
  }

  // `context` is that of the tensor's storage, which need not be pinned at all.
  bool record_event(void* pointer, void* context, c10::Stream stream) override {
    std::unique_lock lock(mutex_);
    auto found = blocks_.find(context);
    if (found == blocks_.end()) found = blocks_.find(pointer);
    if (found == blocks_.end()) {
      lock.unlock();
      return original_.record_event(pointer, context, stream);
    }
    const auto [block, live] = *found;
    lock.unlock();
    gpus_.Record(block, live.device, c10::cuda::CUDAStream(stream));
    return true;
  }

  void empty_cache() override {
    original_.empty_cache();
    for (const Source& source : Sources()) Trim(source.pool);
  }

  at::HostStats get_stats() override {
    uint64_t reserved = 0;
    uint64_t peak = 0;
    for (const Source& source : Sources()) {
      const forebay_stats counters = StatsOf(source.pool);
      reserved += counters.reserved_bytes;
      peak += counters.peak_reserved_bytes;
    }
    at::HostStats stats = original_.get_stats();
    const std::lock_guard lock(mutex_);
    Follow(reserved_bytes_, reserved, peak);
    AddTo(stats.active_requests, requests_);
    AddTo(stats.active_bytes, active_bytes_);
    AddTo(stats.allocated_bytes, reserved_bytes_);
    return stats;
  }

  void reset_accumulated_stats() override {
    original_.reset_accumulated_stats();
    const std::lock_guard lock(mutex_);
    for (Stat* stat : {&requests_, &active_bytes_, &reserved_bytes_}) stat->reset_accumulated();
  }

  void reset_peak_stats() override {
    original_.reset_peak_stats();
    for (const Source& source : Sources()) Check(forebay_reset_peaks(source.pool));
    const std::lock_guard lock(mutex_);
    for (Stat* stat : {&requests_, &active_bytes_}) stat->reset_peak();
  }

 private:
  using Stat = c10::CachingAllocator::Stat;

  // A block waits for its own stream too, so that is one on which nothing ever runs.
  struct Source {
    forebay_pool* pool = nullptr;
    forebay_stream idle_stream = nullptr;
  };

  struct Live {
    DeviceIndex device = 0;
    size_t bytes = 0;
  };

  static void Delete(void* block) {
    {
      const std::lock_guard lock(instance_->mutex_);
      const auto found = instance_->blocks_.find(block);
      instance_->requests_.decrease(1);
      instance_->active_bytes_.decrease(found->second.bytes);
      instance_->blocks_.erase(found);
    }
    WarnUnless(forebay_free(block));
  }

  // To four significant bits. Pinning is slow, and batches that differ a little then share chunks.
  static size_t Rounded(size_t bytes) {
    return RoundUp(bytes, std::max<size_t>(std::bit_floor(bytes) / 8, 1));
  }

  // Chunks cannot be joined, so requests that keep growing would leave the host no memory.
  static void DropOutgrownChunks(forebay_pool* pool) {
    constexpr uint64_t kNegligible = uint64_t{256} << 20;
    const forebay_stats stats = StatsOf(pool);
    if (stats.reserved_bytes > (4 * stats.peak_live_bytes) + kNegligible)
      Trim(pool, 2 * stats.peak_live_bytes);
  }

  static void AddTo(Stat& total, const Stat& part) {
    total.current += part.current;
    total.peak += part.peak;
    total.allocated += part.allocated;
    total.freed += part.freed;
  }

  Source SourceOn(DeviceIndex device) {
    forebay_device* const gpu = gpus_.Open(device).device();
    const std::lock_guard lock(mutex_);
    Source& source = sources_[device];
    if (source.idle_stream == nullptr) {
      Check(forebay_default_pool_of(gpu, FOREBAY_PINNED_MEMORY, &source.pool));
      Check(forebay_stream_create(gpu, /*priority=*/0, &source.idle_stream));
    }
    return source;
  }

  std::vector<Source> Sources() {
    std::vector<Source> started;
    const std::lock_guard lock(mutex_);
    for (const Source& source : sources_) {
      if (source.pool != nullptr) started.push_back(source);
    }
    return started;
  }

  static inline PinnedAllocator* instance_ = nullptr;  // a deleter is a plain function

  Gpus& gpus_;
  std::mutex mutex_;
  std::array<Source, C10_COMPILE_TIME_MAX_GPUS> sources_{};
  ska::flat_hash_map<void*, Live> blocks_;
  Stat requests_;
  Stat active_bytes_;
  Stat reserved_bytes_;
};

}  // namespace forebay::shim
