// A graph's pool or a MemPool, as a named pool of Forebay's.
#pragma once

#include <c10/cuda/CUDAGuard.h>

#include <exception>
#include <map>
#include <mutex>
#include <utility>

#include "gpus.h"
#include "history.h"

namespace forebay::shim {

class PrivatePool {
 public:
  using Source = std::shared_ptr<caching::CUDAAllocator>;

  // `source`, unless null, is the MemPool's own allocator.
  PrivatePool(DeviceIndex device, MempoolId_t id, Source source, History& history)
      : device_(device), id_(id), source_(std::move(source)), history_(history) {}

  DeviceIndex device() const { return device_; }
  MempoolId_t id() const { return id_; }
  // Null until Start.
  forebay_pool* handle() const { return handle_; }

  // PyTorch says these after it has made the pool, and before it uses it.
  void ForbidSplitting() { no_split_ = true; }
  void LendWhenShort() { lends_ = true; }

  void Start(const Gpu& gpu) {
    if (handle_ != nullptr) return;
    const std::string name = c10::str("torch (", id_.first, ", ", id_.second, ")");
    forebay_pool_spec spec{};
    spec.name = name.c_str();
    spec.beside_graphs = 1;  // graph trees warm up in their graphs' pool
    if (gpu.has_chunks()) spec.options = "backing=chunks";
    // Every block is larger than this, and so is a segment of its own.
    if (no_split_) spec.options = "backing=chunks,min_chunk_size=256,max_chunk_size=256";
    if (source_ != nullptr) {
      spec.allocate = [](void* self, size_t bytes) {
        return static_cast<PrivatePool*>(self)->Obtain(bytes);
      };
      spec.deallocate = [](void* self, void* segment, size_t bytes) {
        static_cast<PrivatePool*>(self)->Return(segment, bytes);
      };
      spec.context = this;
    }
    forebay_pool* created = nullptr;
    Check(forebay_pool_create_from(gpu.device(), &spec, sizeof spec, &created));
    handle_ = created;
    // As in PyTorch, a shortage elsewhere takes nothing from it: ranks may have registered its
    // segments together. A pool gives nothing back while it has a checkpoint.
    if (!lends_ && !no_split_) Check(forebay_checkpoint_create(created, &keeper_));
  }

  void Release() { forebay_checkpoint_destroy(std::exchange(keeper_, nullptr)); }

  // Gives back what it can, and says whether that was everything.
  bool TryDestroy() noexcept {
    if (handle_ == nullptr || forebay_pool_destroy(handle_) == FOREBAY_OK) return true;
    forebay_trim(handle_, 0);  // if this fails too, the next sweep tries again
    return false;
  }

  // How many segments the source had given before this one, so that ranks agree on an order.
  int32_t SerialOf(void* segment) {
    const std::lock_guard lock(mutex_);
    const auto found = serials_.find(segment);
    return found != serials_.end() ? found->second : -1;
  }

  // What a source threw on this thread. It could not pass through Forebay.
  static std::exception_ptr TakeSourceFailure() { return std::exchange(source_failure_, nullptr); }

 private:
  void* Obtain(size_t bytes) noexcept try {
    source_failure_ = nullptr;
    const c10::cuda::CUDAGuard guard(device_);
    void* segment = source_->raw_alloc(bytes);
    if (segment == nullptr) return nullptr;
    history_.Record(History::Entry::SEGMENT_ALLOC, {segment, bytes, nullptr, device_, id_});
    const std::lock_guard lock(mutex_);
    serials_[segment] = next_serial_++;
    return segment;
  } catch (...) {
    source_failure_ = std::current_exception();
    return nullptr;
  }

  void Return(void* segment, size_t bytes) noexcept try {
    history_.Record(History::Entry::SEGMENT_FREE, {segment, bytes, nullptr, device_, id_});
    const c10::cuda::CUDAGuard guard(device_);
    source_->raw_delete(segment);
    const std::lock_guard lock(mutex_);
    serials_.erase(segment);
  } catch (const std::exception& error) {
    TORCH_WARN("A MemPool's allocator failed to free a segment: ", error.what());
  }

  static inline thread_local std::exception_ptr source_failure_;

  const DeviceIndex device_;
  const MempoolId_t id_;
  const Source source_;
  History& history_;
  bool no_split_ = false;
  bool lends_ = false;
  std::atomic<forebay_pool*> handle_{nullptr};
  forebay_checkpoint* keeper_ = nullptr;

  std::mutex mutex_;
  std::map<void*, int32_t> serials_;
  int32_t next_serial_ = 0;
};

}  // namespace forebay::shim
